# SPDX-License-Identifier: BSD-2-Clause
"""netbreaker's own troubles never become the workload's: death, hangs, full tables and floods."""

import hashlib
import json
import os
import select
import time
from pathlib import Path

import pytest

from harness import (REJECTED, Address, Stopwatch, holds_for, policy, response, scaled, wait_until,
                     workload)
from stories import LEASE_S, NEVER_TRIPS, TRIPS, call_until, expect_counts, health, trip

PINS = Path("/sys/fs/bpf/netbreaker")


def attached(lab, cgroup):
    listing = lab.run("bpftool", "-j", "cgroup", "show", cgroup.path).stdout
    return sorted(program["attach_type"] for program in json.loads(listing.strip() or "[]"))


@pytest.fixture
def server(lab):
    return lab.http_server()


@pytest.fixture
def tripped(lab, app, server):
    """A daemon that holds the circuit to `server` open."""
    daemon = lab.protect(app, **TRIPS)
    trip(app, daemon, server)
    assert app.get(server) == REJECTED
    return daemon


@pytest.mark.parametrize("fate", [pytest.param("kill", marks=pytest.mark.main_job), "pause",
                                  "stop"])
def test_r1_traffic_flows_within_five_seconds_of_the_daemons_end(app, server, tripped, fate):
    getattr(tripped, fate)()
    time.sleep(LEASE_S)

    assert app.get_many(10, server) == [200] * 10


def test_r1_a_daemon_that_wakes_again_rejects_again(app, server, tripped):
    tripped.pause()
    call_until(200, app.get, server, interval=0.1)

    tripped.resume()

    call_until(REJECTED, app.get, server)
    assert health(tripped)["faults"]["no_lease"] >= 1


@pytest.mark.parametrize("fate", ["kill", "pause"])
def test_r1_status_does_not_report_a_dead_or_hung_daemon_as_well(lab, tripped, fate):
    getattr(tripped, fate)()

    assert lab.netbreaker("status", check=False).returncode == {"kill": 3, "pause": 1}[fate]


@pytest.mark.parametrize("fate", ["alive", "kill", "pause"])
def test_r1_off_stops_rejecting_at_once(lab, app, server, tripped, fate):
    if fate != "alive":
        getattr(tripped, fate)()

    lab.netbreaker("off")

    assert app.get(server) == 200
    tripped.resume()
    holds_for(1.5, lambda: app.get(server) == 200)


def test_on_resumes_rejecting(lab, app, server, tripped):
    lab.netbreaker("off")
    assert app.get(server) == 200
    assert tripped.status()["off"] is True

    lab.netbreaker("on")

    assert app.get(server) == REJECTED
    tripped.expect(server, state="open", rejected=2, would_reject=1)


@pytest.mark.parametrize("fate", ["stop", "kill", "pause"])
def test_r1_cleanup_removes_every_program_and_pin(lab, app, server, tripped, fate):
    getattr(tripped, fate)()

    lab.netbreaker("cleanup")

    assert app.get(server) == 200
    assert attached(lab, app) == [] and not PINS.exists()


def test_cleanup_with_nothing_to_remove_succeeds(lab):
    lab.netbreaker("cleanup")

    assert lab.netbreaker("status", check=False).returncode == 3


def test_a_second_daemon_is_refused_and_disturbs_nothing(lab, app, server, tripped):
    before = attached(lab, app)

    second = lab.netbreaker("daemon", check=False)

    assert second.returncode == 1 and "already" in second.stderr
    assert attached(lab, app) == before
    assert (app.get(server), tripped.state(server)) == (REJECTED, "open")


def test_a_new_daemon_replaces_the_links_that_a_dead_one_left(lab, app, tripped):
    before, other = attached(lab, app), lab.http_server()
    tripped.kill()

    daemon = lab.daemon()

    assert attached(lab, app) == before == sorted(set(before))
    assert app.get_many(3, other) == [200] * 3
    expect_counts(daemon, other, successes=3)


def test_a_new_daemon_lets_go_of_a_cgroup_that_its_policy_does_not_select(lab, app, tripped):
    tripped.kill()

    lab.protect(lab.cgroup("other"))

    wait_until(lambda: attached(lab, app) == [], "the old links to go")


def test_programs_are_attached_to_the_selected_cgroup_alone(lab, app, tripped):
    assert attached(lab, app) != []
    assert attached(lab, lab.root) == attached(lab, lab.outside) == []


def everywhere(server, count):
    return [Address(f"127.1.{number // 250}.{number % 250 + 1}", server.port)
            for number in range(count)]


def test_r4_a_flood_of_destinations_passes_and_costs_nobody_a_circuit(lab, app):
    quiet = lab.cgroup("quiet")
    broken, healthy, crowd = lab.http_server(), lab.http_server(), lab.http_server(ip="0.0.0.0")
    daemon = lab.daemon(policy(workload(app), workload(quiet), defaults=TRIPS,
                               limits={"circuits": 128}))
    trip(app, daemon, broken)

    assert {app.get(address) for address in everywhere(crowd, 256)} == {200}

    trip(quiet, daemon, healthy)
    assert (app.get(broken), quiet.get(healthy)) == (REJECTED, REJECTED)
    assert health(daemon)["faults"]["circuits_full"] > 0
    assert len(daemon.circuits()) <= 128


def test_idle_circuits_make_room_when_the_table_is_nearly_full(lab, app):
    broken, crowd = lab.http_server(), lab.http_server(ip="0.0.0.0")
    daemon = lab.daemon(policy(workload(app, **TRIPS), limits={"circuits": 64}))
    trip(app, daemon, broken)
    *early, late = everywhere(crowd, 129)
    for address in early:
        app.get(address)

    wait_until(lambda: app.get(late) == 200 and daemon.circuits(late), "room for a new circuit",
               timeout=60, interval=0.25)

    trip(app, daemon, late)
    assert app.get(broken) == REJECTED


def test_r4_connections_beyond_the_table_pass_and_are_counted(lab, app, server):
    daemon = lab.daemon(policy(workload(app), limits={"connections": 256}))

    pool = [app.keep_alive(server) for _ in range(400)]

    assert {connection.request() for connection in pool} == {200}
    assert health(daemon)["faults"]["connections_full"] > 0
    for connection in pool:
        connection.close()
    wait_until(lambda: health(daemon)["tables"]["connections"]["used"] == 0)


def test_a_connection_that_found_the_table_full_is_covered_once_there_is_room(lab, app, server):
    daemon = lab.daemon(policy(workload(app, **TRIPS), limits={"connections": 64}))
    *crowd, late = [app.keep_alive(server) for _ in range(200)]
    assert late.request() == 200
    assert health(daemon)["faults"]["connections_full"] > 0

    for connection in crowd:
        connection.close()
    trip(app, daemon, server)

    call_until("ECONNABORTED", late.request)


def test_r4_counts_stay_exact_when_the_ring_buffer_overflows(lab, app, server):
    dead = lab.local.unused_address()
    daemon = lab.protect(app, **TRIPS, rules=[{"name": "flood", "to": dead, "window": "1m",
                                               **NEVER_TRIPS},
                                              {"name": "rest", "to": "any"}])

    daemon.pause()
    app.fork(lambda: [app.knock(dead) for _ in range(30000)]).result()
    app.get_many(5, server, "/status/503")
    daemon.resume()

    expect_counts(daemon, dead, failures=30000)
    daemon.expect(server, state="open", failures=5)
    assert health(daemon)["faults"]["events_lost"] > 0


@pytest.mark.alone
@pytest.mark.parametrize("mode, total", [("enforce", "rejected"), ("observe", "would_reject")])
def test_r5_a_client_that_retries_without_pause_costs_the_daemon_nothing(lab, app, mode, total):
    dead = lab.local.unused_address()
    daemon = lab.protect(app, **TRIPS, mode=mode)
    app.get_many(5, dead)
    daemon.wait_log(str(dead))
    log, cpu_s = daemon.log, daemon.process.cpu_seconds()

    def spin():
        calls, watch = 0, Stopwatch()
        while watch.seconds < LEASE_S + 1:
            app.knock(dead)
            calls += 1
        return calls

    calls = app.fork(spin).result()

    assert daemon.process.cpu_seconds() - cpu_s < scaled(0.1)
    assert daemon.log == log
    daemon.expect(dead, state="open", **{total: calls})
    assert health(daemon)["faults"]["no_lease"] == 0


def send_by_epoll(sock, path):
    data = memoryview(path.read_bytes())
    sock.setblocking(False)
    with select.epoll() as poller:
        poller.register(sock, select.EPOLLOUT | select.EPOLLET)
        while data:
            try:
                data = data[sock.send(data):]
            except BlockingIOError:
                assert poller.poll(scaled(10)), "the upload stalled"


def receive_by_epoll(sock, path):
    sock.setblocking(False)
    with select.epoll() as poller, path.open("wb") as file:
        poller.register(sock, select.EPOLLIN | select.EPOLLET)
        while True:
            try:
                if not file.write(sock.recv(1 << 20)):
                    return
            except BlockingIOError:
                assert poller.poll(scaled(10)), "the download stalled"


def send_by_sendfile(sock, path):
    with path.open("rb") as file:
        sock.sendfile(file)


def splice(source, sink):
    pipe_out, pipe_in = os.pipe()
    while waiting := os.splice(source.fileno(), pipe_in, 1 << 16):
        while waiting:
            waiting -= os.splice(pipe_out, sink.fileno(), waiting)
    os.close(pipe_out)
    os.close(pipe_in)


def send_by_splice(sock, path):
    with path.open("rb") as file:
        splice(file, sock)


def receive_by_splice(sock, path):
    with path.open("wb") as file:
        splice(sock, file)


@pytest.mark.parametrize("send, receive", [
    (send_by_epoll, receive_by_epoll),
    (send_by_sendfile, receive_by_epoll),
    (send_by_splice, receive_by_splice),
])
def test_r6_large_transfers_keep_their_bytes_and_do_not_stall(lab, app, send, receive):
    content = os.urandom(32 << 20)
    sent, received = lab.dir / "sent", lab.dir / "received"
    sent.write_bytes(content)
    server = lab.http_server(lambda request: response(200, request.body), host=lab.host())
    daemon = lab.protect(app)
    connection = app.keep_alive(server)
    connection.socket.setblocking(True)

    connection.send(method="PUT", headers={"Content-Length": len(content), "Connection": "close"})
    send(connection.socket, sent)
    receive(connection.socket, received)

    assert hashlib.sha256(received.read_bytes()).digest() == hashlib.sha256(
        response(200, content)).digest()
    expect_counts(daemon, server, successes=1, unfollowed=0)
