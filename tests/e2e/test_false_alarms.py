# SPDX-License-Identifier: BSD-2-Clause
"""Calls that end badly through no fault of the dependency, and so must not count against it."""

import socket
import time

import pytest

from harness import CLOSED, Hangup, scaled
from stories import LEASE_S, duration, expect_counts

HALF_UPLOADS = {
    "head": b"POST / HTTP/1.1\r\nHost: test\r\n",
    "length": b"POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 100\r\n\r\nhalf",
    "chunks": b"POST / HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
}


@pytest.mark.parametrize("upload", HALF_UPLOADS)
@pytest.mark.parametrize("impatient", ["caller", "server"])
def test_an_upload_that_its_caller_never_finishes_is_ignored(lab, app, upload, impatient):
    """As a proxy's does, when its own client stalls."""
    server = lab.nginx("location / { proxy_pass http://127.0.0.1:1; }",
                       http="client_header_timeout 1500ms; client_body_timeout 1500ms;")
    daemon = lab.protect(app, cancel_grace="200ms")

    with app.connect(server) as sock:
        sock.sendall(HALF_UPLOADS[upload])
        if impatient == "server":
            assert sock.recv(1) == b""
        time.sleep(0.3)

    expect_counts(daemon, server, ignored=1)


def test_an_upload_that_the_server_stops_reading_is_a_failure(lab, app):
    server = lab.tcp_server(lambda peer: server.stopping.wait())
    daemon = lab.protect(app, cancel_grace="200ms")

    with app.connect(server, timeout=scaled(1.5)) as sock, pytest.raises(TimeoutError):
        sock.sendall(b"POST / HTTP/1.1\r\nContent-Length: 99000000\r\n\r\n" + bytes(50_000_000))

    expect_counts(daemon, server, failures=1, failures_by_reason={"caller_timeout": 1})


@pytest.mark.parametrize("older_than_daemon", [False, True], ids=["new", "older"])
@pytest.mark.parametrize("lingers", [False, True], ids=["closed", "lingering"])
def test_a_keep_alive_race_is_ignored_however_late_the_caller_closes(lab, app, lingers,
                                                                     older_than_daemon):
    server = lab.http_server()
    connection = app.keep_alive(server) if older_than_daemon else None
    daemon = lab.protect(app, unreachable_after=duration(0.4), cancel_grace="200ms")
    connection = connection or app.keep_alive(server)
    assert connection.request() == 200
    server.reply = Hangup.NEVER
    server.requests[0].socket.shutdown(socket.SHUT_WR if lingers else socket.SHUT_RDWR)
    assert connection.socket.recv(1) == b""

    assert connection.request() in (CLOSED, "EPIPE", "ECONNRESET")
    time.sleep(scaled(1))
    connection.close()

    expect_counts(daemon, server, successes=1, ignored=1)


@pytest.mark.parametrize("hangup, reason", [(Hangup.CLOSE, "peer_closed"),
                                            (Hangup.RESET, "peer_reset")])
def test_a_hangup_on_a_connection_older_than_the_daemon_is_a_failure(lab, app, hangup, reason):
    server = lab.http_server(hangup, delay=0.3)
    connection = app.keep_alive(server)
    daemon = lab.protect(app)

    with connection:
        assert connection.request() in (CLOSED, "ECONNRESET")

    expect_counts(daemon, server, failures=1, failures_by_reason={reason: 1})


def test_an_outage_that_came_and_went_while_the_daemon_hung_opens_nothing(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app)
    assert app.get(server) == 200
    daemon.expect(server, successes=1)

    daemon.pause()
    assert app.get_many(25, server, "/status/503") == [503] * 25
    time.sleep(LEASE_S)
    assert app.get_many(5, server) == [200] * 5
    daemon.resume()

    expect_counts(daemon, server, successes=6, failures=25, state="closed")


def test_a_close_that_overtakes_the_answer_is_no_hangup(lab, app):
    def answer(peer):
        peer.recv(65536)
        peer.sendall(b"HTTP/1.1 200 OK\r\n")
        peer.sendall(b"Content-Length: 0\r\n\r\n", socket.MSG_MORE)  # it leaves with the FIN
        peer.shutdown(socket.SHUT_WR)

    server = lab.tcp_server(answer, host=lab.host())
    daemon = lab.protect(app)
    lost = lab.drop_matching(f"tcp sport {server.port} tcp flags & psh == psh "
                             "numgen inc mod 1000 == 0")

    assert app.get(server) == 200

    assert lost.packets == 1
    expect_counts(daemon, server, ignored=1)


def test_stalls_that_recover_make_no_run_on_a_long_lived_connection(lab, app):
    redis = lab.redis(host=lab.host())
    daemon = lab.protect(app, unreachable_after="300ms", consecutive_failures=3)
    sock = app.connect(redis)

    for stalls in range(4):
        sock.sendall(b"PING\r\n")
        assert sock.recv(100) == b"+PONG\r\n"
        daemon.expect(redis, state="closed", failures=stalls)
        with lab.drop(redis):
            sock.sendall(b"PING\r\n")
            daemon.expect(redis, failures=stalls + 1)
        assert sock.recv(100) == b"+PONG\r\n"

    assert daemon.circuit(redis)["transitions"]["open"] == 0
