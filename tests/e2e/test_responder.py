# SPDX-License-Identifier: BSD-2-Clause
"""`fallback: {status, body}`: real clients read its answer, and none can hurt the daemon by it."""

import os

import pytest

from harness import CLOSED, REJECTED, Address, Stopwatch, outcome, scaled, wait_until

BODY = '{"items": ["é"]}'
KEYS = {"min_calls": 1, "open_for": "10m", "fallback": {"status": 503, "body": BODY}}
MAX_CONNECTIONS, MAX_SECONDS = 128, 5


def tripped(lab, app, **where):
    server = lab.http_server(500, **where)
    daemon = lab.protect(app, **KEYS)
    assert app.get(server) == 500
    daemon.expect(server, state="open")
    return daemon, server


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


@pytest.mark.parametrize("ip", ["127.0.0.1", "::1"])
def test_the_answer_is_marked_and_counts_as_degraded(lab, app, ip):
    daemon, server = tripped(lab, app, ip=ip)
    with app.keep_alive(server) as connection:
        assert connection.request() == 503

    assert connection.body.decode() == BODY
    assert {"Netbreaker-Fallback": "true", "Retry-After": "600", "Connection": "close",
            "Content-Type": "application/json"}.items() <= dict(connection.response.headers).items()
    assert server.connections == 1
    daemon.expect(server, successes=0, failures=1, fallbacks=1, degraded=True)
    assert len(daemon.circuits()) == 1


def test_it_answers_an_ipv6_socket_with_a_mapped_address(lab, app):
    _, server = tripped(lab, app)
    assert app.get(Address(f"::ffff:{server.ip}", server.port)) == 503


def test_it_answers_in_each_network_namespace_of_a_workload(lab):
    hosts = [lab.host(), lab.host()]
    apps = [lab.cgroup(f"app/{number}", host=host) for number, host in enumerate(hosts)]
    server = lab.http_server(500, ip=hosts[0].gateway)
    daemon = lab.protect(lab.cgroup("app"), **KEYS)
    assert apps[0].get(server) == 500
    daemon.expect(server, state="open")

    assert apps[0].run("curl", "-sS", server.url).stdout == BODY
    # The daemon learns of this namespace only from a call that it has already rejected.
    assert apps[1].get(server) in (503, REJECTED)
    wait_until(lambda: apps[1].get(server) == 503)
    assert server.connections == 1


def test_it_answers_in_a_namespace_that_stood_empty_between_two_jobs(lab):
    host = lab.host()
    app = lab.cgroup("app", host=host)
    server = lab.http_server(500, ip=host.gateway)
    daemon = lab.protect(app, **KEYS)
    daemon.pause()
    app.run("curl", "-sS", server.url)
    daemon.resume()
    daemon.expect(server, state="open")

    app.start("sleep", "600")
    wait_until(lambda: app.get(server) == 503)


def test_it_answers_again_after_a_restart_of_the_daemon(lab, app):
    daemon, server = tripped(lab, app)
    daemon.kill()
    lab.daemon()
    wait_until(lambda: app.get(server) == 503)
    assert server.connections == 1


def test_it_answers_under_run(lab):
    server = lab.http_server(500)
    script = f'until curl -s {server.url} | grep canned; do sleep 0.01; done'
    done = lab.netbreaker("run", "--set", "min_calls=1", "--set",
                          "fallback={status: 200, body: canned}", "--", "sh", "-c", script)
    assert done.stdout == "canned\n"


NODE_POST = """fetch(process.argv[1], {method: "POST", body: Buffer.alloc(8e6)})
    .then(answer => answer.text()).then(text => process.stdout.write(text))"""
PYTHON_POST = """import requests, sys
print(requests.post(sys.argv[1], (bytes(8000) for _ in range(1000))).text, end="")"""


def test_real_clients_read_the_answer_whatever_they_send(lab, app):
    _, server = tripped(lab, app)
    upload = lab.dir / "upload"
    upload.write_bytes(bytes(8_000_000))
    for client in (["curl", "-sS", "-X", "PURGE"], ["curl", "-sS", "--http1.0"],
                   ["curl", "-sS", "-T", upload, "-H", "Expect: 100-continue"],
                   ["curl", "-sS", "--data-binary", f"@{upload}", "-H", "Expect:"],
                   ["node", "-e", NODE_POST], ["/usr/bin/python3", "-c", PYTHON_POST]):
        assert app.run(*client, server.url).stdout == BODY, client
    assert "Netbreaker-Fallback: true" in app.run("curl", "-sSI", server.url).stdout


def test_tls_fails_at_once(lab, app):
    _, server = tripped(lab, app)
    ssl_connect_error = 35
    assert app.run("curl", "-s", f"https://{server}", check=False).returncode == ssl_connect_error


def test_a_burst_of_callers_that_connect_first_and_write_later_is_all_answered(lab, app):
    _, server = tripped(lab, app)

    def burst():
        connections = [app.keep_alive(server) for _ in range(4 * MAX_CONNECTIONS)]
        for connection in connections:
            connection.send()
        return {connection.receive() for connection in connections}

    assert app.fork(burst).result() == {503}


def test_stalled_clients_are_bounded_and_delay_nothing(lab, app):
    daemon, server = tripped(lab, app)
    assert app.get(server) == 503
    before = descriptors(daemon)
    watch = Stopwatch()
    stalled = [app.keep_alive(server) for _ in range(3 * MAX_CONNECTIONS)]
    for connection in stalled:
        connection.socket.sendall(b"GET / HTTP/1.1\r\n")

    other = lab.http_server(500)
    assert app.get(other) == 500
    daemon.expect(other, state="open")
    assert app.get(other) == 503
    assert descriptors(daemon) <= before + MAX_CONNECTIONS + 2  # a status call, and one closing

    # A trickle of bytes does not extend its time.
    wait_until(lambda: outcome(stalled[-1].socket.sendall, b"X: y\r\n"), interval=0.2)
    assert watch.seconds < MAX_SECONDS + scaled(5)
    assert {connection.receive() for connection in stalled} <= {CLOSED, "ECONNRESET"}
    wait_until(lambda: descriptors(daemon) <= before)
