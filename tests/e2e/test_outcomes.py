# SPDX-License-Identifier: BSD-2-Clause
"""Which endings of a call count against a dependency, which count for it, and which do neither."""

import signal
import socket
import ssl
import threading
import time

import pytest

from harness import CLOSED, REJECTED, Hangup, Stopwatch, outcome, reset, scaled, wait_until
from stories import (NEVER_TRIPS, TRIPS, at_least, certificate, duration, echo, exchange,
                     expect_counts, expect_unharmed, https_nginx)

KEEP_ALIVE_RACE_S = 0.1


@pytest.mark.parametrize("status", [301, 401, 404, 429, 501])
def test_o1_a_flood_of_statuses_that_blame_the_caller_is_health(lab, app, status):
    server = lab.http_server(status)
    daemon = lab.protect(app)

    assert app.get_many(100, server) == [status] * 100

    expect_counts(daemon, server, successes=100, state="closed")


@pytest.mark.parametrize("keys, failing", [
    ({}, {500, 502, 503, 504}),
    ({"failure_status": [429, "505-599"]}, {429, 505, 599}),
])
def test_failure_status_decides_which_statuses_fail(lab, app, keys, failing):
    daemon = lab.protect(app, **keys)
    servers = {status: lab.http_server(status)
               for status in (200, 429, 499, 500, 501, 502, 503, 504, 505, 599)}

    for status, server in servers.items():
        assert app.get(server) == status

    for status, server in servers.items():
        daemon.expect(server, failures=int(status in failing), successes=int(status not in failing))


def test_refused_connects_open_the_circuit_and_then_no_syn_leaves(lab, app):
    dead = lab.local.unused_address()
    daemon = lab.protect(app, **TRIPS)
    syns = lab.count_syns(dead)

    app.get_many(5, dead)
    daemon.expect(dead, state="open", failures_by_reason={"refused": 5})

    assert app.get_many(3, dead) == [REJECTED] * 3
    assert syns.packets == 5
    expect_counts(daemon, dead, failures=5, rejected=3)


@pytest.mark.parametrize("leave", ["fin", "half-close", "reset", "kill"])
def test_o2_callers_that_leave_early_are_ignored(lab, app, leave):
    server = lab.http_server()
    daemon = lab.protect(app, cancel_grace=duration(1))
    server.hold()

    for sent in range(1, 26):
        if leave == "kill":
            caller = app.fork(app.get, server)
        else:
            (caller := app.keep_alive(server)).send()
        wait_until(lambda: len(server.requests) == sent, interval=0.002)
        if leave == "half-close":
            caller.socket.shutdown(socket.SHUT_WR)
        if leave == "kill":
            caller.kill()
        elif leave == "reset":
            reset(caller.socket)
        else:
            caller.close()
    server.release()

    expect_counts(daemon, server, ignored=25, state="closed")


def test_a_caller_that_half_closes_and_waits_is_judged_by_the_answer(lab, app):
    server = lab.http_server(delay=0.05)
    daemon = lab.protect(app, **NEVER_TRIPS)

    for status in (200, 200, 503):
        with app.keep_alive(server) as connection:
            connection.send(f"/status/{status}")
            connection.socket.shutdown(socket.SHUT_WR)
            assert connection.receive() == status

    expect_counts(daemon, server, successes=2, failures=1)


def test_the_loser_of_a_race_between_two_connects_is_ignored(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, cancel_grace=duration(1))
    lab.drop(server)

    for _ in range(25):
        app.knock(server, timeout=0.02)

    expect_counts(daemon, server, ignored=25, state="closed")


@pytest.mark.parametrize("close", [lambda peer: peer.shutdown(socket.SHUT_RDWR), reset],
                         ids=["fin", "reset"])
def test_o5_a_server_may_close_idle_connections(lab, app, close):
    def answer_once(peer):
        peer.recv(65536)
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        idle.wait()
        close(peer)

    idle = threading.Event()
    lab.callback(idle.set)
    server = lab.tcp_server(answer_once)
    daemon = lab.protect(app)
    pool = [app.keep_alive(server) for _ in range(25)]
    assert [connection.request() for connection in pool] == [200] * 25

    idle.set()
    for connection in pool:
        assert outcome(connection.socket.recv, 1) in (b"", "ECONNRESET")
        # A pool that does not look before it writes.
        assert connection.request() in (CLOSED, "ECONNRESET", "EPIPE")
        connection.close()

    assert expect_unharmed(daemon, server)["successes"] == 25


@pytest.mark.parametrize("hangup", [Hangup.CLOSE, Hangup.RESET])
def test_o5_a_close_just_as_a_request_leaves_is_a_keep_alive_race(lab, app, hangup):
    server = lab.http_server(hangup)
    daemon = lab.protect(app, **NEVER_TRIPS)
    too_late = 0

    for _ in range(25):
        with app.keep_alive(server) as connection:
            assert connection.request("/status/200") == 200
            watch = Stopwatch()
            assert connection.request() in (CLOSED, "ECONNRESET")
            too_late += watch.seconds >= KEEP_ALIVE_RACE_S

    daemon.expect(server, successes=25, ignored=at_least(max(25 - too_late, 1)),
                  failures=lambda count: count <= too_late)


@pytest.mark.parametrize("hangup, reason", [(Hangup.CLOSE, "peer_closed"),
                                            (Hangup.RESET, "peer_reset")])
@pytest.mark.parametrize("reused", [False, True], ids=["new", "reused, later"])
def test_o5_a_hangup_instead_of_an_answer_is_a_failure(lab, app, hangup, reason, reused):
    server = lab.http_server(hangup)
    daemon = lab.protect(app)
    connection = app.keep_alive(server)
    if reused:
        assert connection.request("/status/200") == 200
        server.delay = 2 * KEEP_ALIVE_RACE_S

    assert connection.request() in (CLOSED, "ECONNRESET")

    expect_counts(daemon, server, successes=int(reused), failures=1, failures_by_reason={reason: 1})


def test_a_hangup_instead_of_a_tls_handshake_is_a_failure(lab, app):
    server = lab.tcp_server(lambda peer: peer.recv(65536))
    daemon = lab.protect(app)

    with pytest.raises(OSError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(app.connect(server),
                                                            server_hostname="test")

    expect_counts(daemon, server, failures=1)


def test_on_another_protocol_the_first_reply_is_the_one_success(lab, app):
    server = lab.tcp_server(echo)
    daemon = lab.protect(app)

    with app.connect(server) as sock:
        assert [exchange(sock) for _ in range(5)] == [b"ping\n"] * 5

    expect_counts(daemon, server, successes=1, status_visible=False)


def test_with_turns_each_exchange_is_a_call(lab, app):
    server = lab.tcp_server(echo)
    daemon = lab.protect(app, calls="turns")

    with app.connect(server) as sock:
        assert [exchange(sock) for _ in range(5)] == [b"ping\n"] * 5

    expect_counts(daemon, server, successes=5)


def test_a_greeting_is_a_success(lab, app):
    server = lab.tcp_server(lambda peer: peer.sendall(b"220 ready\r\n"))
    daemon = lab.protect(app)

    with app.connect(server) as sock:
        assert sock.recv(100) == b"220 ready\r\n"

    expect_counts(daemon, server, successes=1)


def test_a_log_sink_that_never_speaks_is_healthy_and_recovers(lab, app):
    def swallow(peer):
        while peer.recv(65536):
            pass

    sink = lab.tcp_server(swallow)
    daemon = lab.protect(app, **TRIPS | {"open_for": "500ms"}, probe_timeout="1s")
    with app.connect(sink) as sock:
        sock.sendall(b"<14>a line\n")
        time.sleep(1.5)
    expect_counts(daemon, sink, successes=1)

    sink.stop()
    app.get_many(4, sink)
    daemon.expect(sink, state="half-open")
    sink.start()
    app.connect(sink).sendall(b"<14>a line\n")

    daemon.expect(sink, state="closed", failures=4)


@pytest.mark.timeout(180)
def test_o7_long_polls_event_streams_and_idle_databases_are_healthy(lab, app):
    def answer(request):
        if request.path == "/poll":
            server.stopping.wait(30)
            return 200
        request.socket.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        while not server.stopping.wait(3):
            request.socket.sendall(b"data: tick\n\n")

    server, redis, postgres = lab.http_server(answer), lab.redis(), lab.postgres()
    daemon = lab.protect(app)
    polls, streams = ([app.keep_alive(server, timeout=scaled(60)) for _ in range(25)]
                      for _ in range(2))
    caches = [app.connect(redis) for _ in range(25)]
    assert {exchange(sock, b"PING\r\n") for sock in caches} == {b"+PONG\r\n"}
    session = app.start("psql", postgres.url, "-At", "-c", "select 1", "-c", r"\! sleep 29",
                        "-c", "select 2")

    for poll, stream in zip(polls, streams):
        poll.send("/poll")
        stream.send("/events")
    assert [poll.receive() for poll in polls] == [200] * 25
    for stream in streams:
        assert b"data: tick" in stream.socket.recv(65536)
        stream.close()
        time.sleep(0.01)

    assert session.finish(check=True).stdout == "1\n2\n"
    assert {exchange(sock, b"PING\r\n") for sock in caches} == {b"+PONG\r\n"}
    assert [expect_unharmed(daemon, each)["successes"] for each in (server, redis, postgres)] == [
        50, 25, 1]


def test_o7_a_slow_upload_is_healthy(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app)
    connection = app.keep_alive(server)

    connection.send(method="PUT", headers={"Content-Length": 40})
    for _ in range(40):
        time.sleep(0.1)
        connection.socket.sendall(b"x")

    assert connection.receive() == 200
    expect_counts(daemon, server, successes=1)


def test_o7_an_upload_that_the_server_is_slow_to_read_is_healthy(lab, app):
    size = 32 << 20

    def read_late(peer):
        time.sleep(4)  # the window closes, for longer than unreachable_after
        with peer.makefile("rb") as stream:
            while stream.readline().strip():
                pass
            stream.read(size)
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    server = lab.tcp_server(read_late)
    daemon = lab.protect(app)

    assert app.get(server, method="PUT", body=bytes(size)) == 200

    expect_counts(daemon, server, successes=1)


def test_o7_cancelled_postgresql_queries_are_healthy(lab, app):
    postgres = lab.postgres()
    daemon = lab.protect(app)
    asleep = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'"
    sessions = [app.start("psql", postgres.url, "-c", "select pg_sleep(600)") for _ in range(12)]
    wait_until(lambda: lab.run("psql", postgres.url, "-Atc", asleep).stdout == "12\n")

    for session in sessions:
        session.send_signal(signal.SIGINT)
        assert "canceling statement" in session.finish().stderr

    expect_counts(daemon, postgres, successes=12, ignored=12, state="closed")


@pytest.mark.parametrize("ending, most_failures", [("killed", 0), ("closes each", 1)])
def test_o7_a_client_may_restart_with_long_polls_parked(lab, app, ending, most_failures):
    server = lab.http_server(Hangup.NEVER)
    daemon = lab.protect(app)

    def poll():
        parked = [app.keep_alive(server) for _ in range(30)]
        for connection in parked:
            connection.send()
        time.sleep(2)
        if ending == "killed":
            signal.raise_signal(signal.SIGKILL)
        for connection in parked:
            connection.close()

    app.fork(poll).wait()

    daemon.expect(server, state="closed", ignored=at_least(30 - most_failures),
                  failures=lambda count: count <= most_failures)
    assert app.get(server, "/status/200") == 200


def test_o9_a_503_inside_tls_is_shown_as_not_visible(lab, app):
    pem = certificate(lab)
    nginx = https_nginx(lab, pem, server="return 503;")
    daemon = lab.protect(app)

    for _ in range(3):
        assert "503" in app.run("curl", "-qs", "--cacert", pem, f"https://{nginx}").stdout

    expect_counts(daemon, nginx, successes=3, status_visible=False, protocols=["tls"])
    assert "not visible" in lab.netbreaker("status").stdout


@pytest.mark.parametrize("tunnel", [[], ["--proxytunnel"]], ids=["absolute form", "CONNECT"])
def test_o12_a_dead_site_does_not_open_the_circuit_of_the_proxy(lab, app, tunnel):
    alive, dead, proxy = lab.http_server(), lab.local.unused_address(), lab.service()
    (proxy.directory / "config").write_text(f"Listen {proxy.ip}\nPort {proxy.port}\nTimeout 60\n")
    proxy.start("tinyproxy", "-d", "-c", "config")
    daemon = lab.protect(app, **TRIPS)

    def curl(site):
        return app.run("curl", "-qso/dev/null", "-w%{http_code} %{http_connect}", "--proxy",
                       proxy.url, *tunnel, site.url, check=False).stdout.split()

    for _ in range(10):
        assert {"500", "502", "503"} & set(curl(dead))
    assert "200" in curl(alive)

    expect_counts(daemon, proxy, successes=1, ignored=10, state="closed")
