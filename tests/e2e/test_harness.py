# SPDX-License-Identifier: BSD-2-Clause
"""The harness itself, without netbreaker: other tests prove nothing unless these hold."""

import os
import socket
from pathlib import Path

import pytest

from harness import CLOSED, CONNECTED, TIMED_OUT, Hangup, wait_until


def test_a_test_has_only_loopback_and_empty_state_directories(lab):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w", "v"))] == []
    for directory in ("/sys/fs/bpf", "/run", "/etc", "/var/lib"):
        assert not Path(directory, "netbreaker").exists()
        assert os.stat(directory).st_dev != os.stat(f"/proc/{os.getppid()}/root{directory}").st_dev


def test_sockets_commands_and_forks_are_in_their_cgroup(lab, app):
    server = lab.http_server()
    app.connect(server)

    assert f"cgroup:{app}" in lab.run("ss", "-tn", "--cgroup", "dst", server).stdout.split()
    assert f"0::{app}\n" in app.run("cat", "/proc/self/cgroup").stdout
    assert f"0::{app}\n" in app.fork(Path("/proc/self/cgroup").read_text).result()


@pytest.mark.parametrize("reply, seen", [
    (503, 503), (Hangup.CLOSE, CLOSED), (Hangup.RESET, "ECONNRESET"), (Hangup.NEVER, TIMED_OUT),
])
def test_the_client_sees_what_the_server_was_told_to_do(lab, app, reply, seen):
    server = lab.http_server(reply)

    assert app.get(server, "/a", timeout=0.3 if seen == TIMED_OUT else None) == seen
    wait_until(lambda: [request.path for request in server.requests] == ["/a"])


@pytest.mark.parametrize("version", ["ip", "ip6"])
def test_faults_on_another_host(lab, app, version):
    host = lab.host()
    server = lab.http_server(host=host, ip=getattr(host, version))

    with lab.count_syns(server) as syns:
        assert app.knock(server) == CONNECTED
        assert syns.packets == 1
    with lab.drop(server):
        assert app.knock(server, timeout=0.2) == TIMED_OUT
    with lab.unreachable(server):
        assert app.knock(server) == "EHOSTUNREACH"
    server.stop()
    assert app.get(server) == "ECONNREFUSED"
    server.start()
    assert app.get(server) == 200


def test_real_servers_answer(lab, app):
    nginx, redis, postgres = lab.nginx(), lab.redis(), lab.postgres()

    assert app.get(nginx) == 200
    nginx.fail()
    assert app.get(nginx) == 503
    assert app.run("redis-cli", "-p", redis.port, "ping").stdout == "PONG\n"
    assert app.run("psql", postgres.url, "-Atc", "select 6 * 7").stdout == "42\n"
