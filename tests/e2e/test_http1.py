# SPDX-License-Identifier: BSD-2-Clause
"""HTTP/1 as it is really spoken: one outcome for each request, and never a guess."""

import socket
import time

import pytest

from harness import response, wait_until
from stories import (NEVER_TRIPS, STATUS_AGE_S, TRIPS, at_least, expect_counts, expect_unharmed,
                     trip)

GET = b"GET / HTTP/1.1\r\nHost: test\r\n\r\n"
OK, FAILED = response(200), response(503)
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"


def chunks(*parts, trailers=b""):
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in parts) + (
        b"0\r\n" + trailers + b"\r\n")


class Wire:
    """Both ends of one connection, so that a test decides each segment."""

    def __init__(self, lab, app, ip):
        peers = []
        self.server = lab.tcp_server(
            lambda peer: (peers.append(peer), self.server.stopping.wait()), ip=ip)
        self.client = app.connect(self.server)
        self.peer = wait_until(lambda: peers, interval=0.002)[0]
        self.peer.settimeout(self.client.gettimeout())

    @staticmethod
    def _pass(sender, receiver, data, segment):
        for start in range(0, len(data), segment):
            piece = data[start:start + segment]
            sender.sendall(piece)
            Wire.arrives(receiver, piece)

    @staticmethod
    def arrives(receiver, data):
        received = b""
        while len(received) < len(data) and (more := receiver.recv(len(data) - len(received))):
            received += more
        assert received == data

    def ask(self, data, segment=60000):
        self._pass(self.client, self.peer, data, segment)

    def answer(self, data, segment=60000):
        self._pass(self.peer, self.client, data, segment)


@pytest.fixture
def daemon(lab, app):
    return lab.protect(app, **NEVER_TRIPS)


@pytest.fixture
def wire(lab, app, daemon):
    return Wire(lab, app, "127.0.0.1")


# Each is one exchange that succeeds, and would mislead a reader that lost its place in it.
EXCHANGES = {
    "body": (GET, response(200, b"hello")),
    "body that looks like a response": (GET, response(200, FAILED * 3)),
    "large body": (GET, response(200, FAILED * 20000)),
    "chunks": (GET, b"HTTP/1.1 200 OK\r\n" + CHUNKED + chunks(FAILED, b"0\r\n\r\n", FAILED * 9)),
    "chunk extension and trailer": (GET, b"HTTP/1.1 200 OK\r\n" + CHUNKED + b"2;a=b\r\nhi\r\n" +
                                    chunks(trailers=b"Content-Length: 9\r\n")),
    "compressed chunks": (GET, b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, Chunked\r\n\r\n" +
                          chunks(FAILED)),
    "HEAD": (GET.replace(b"GET", b"HEAD"), b"HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n"),
    "HEAD of chunks": (GET.replace(b"GET", b"HEAD"), b"HTTP/1.1 200 OK\r\n" + CHUNKED),
    "204": (GET, b"HTTP/1.1 204 No Content\r\n\r\n"),
    "304": (GET, b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9000\r\n\r\n"),
    "103": (GET, b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + OK),
    "no reason phrase": (GET, b"HTTP/1.1 200\r\ncOnTeNt-LeNgTh:\t 2 \r\n\r\nhi"),
    "bare line feeds": (b"GET / HTTP/1.1\nHost: test\n\n", b"HTTP/1.1 200 \nContent-Length: 0\n\n"),
    "HTTP/1.0": (b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", OK.replace(b"1.1", b"1.0")),
    "similar header names": (GET, response(200, b"hi", {
        "X-Content-Length": 7, "Content-Length-Hint": 8, "Content-Type": "HTTP/1.1 503 x"})),
    "big headers": (b"GET /" + b"a" * 8000 + b" HTTP/1.1\r\nCookie: " + b"c" * 40000 + b"\r\n\r\n",
                    response(200, b"", {f"X-Field-{n}": "v" * 100 for n in range(500)})),
    "upload that looks like requests": (
        b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(GET * 3) + GET * 3, OK),
    "chunked upload": (b"PUT / HTTP/1.1\r\n" + CHUNKED + chunks(GET, GET), OK),
    "rare method": (b"PROPFIND / HTTP/1.1\r\n\r\n", response(207)),
    "OPTIONS *": (b"OPTIONS * HTTP/1.1\r\n\r\n", OK),
}


@pytest.mark.parametrize("ip", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("segment", [60000, 1400, 7, 1])
def test_o6_every_kind_of_message_is_one_call_however_it_is_cut(lab, app, daemon, ip, segment):
    servers = {}
    for name, (request, reply) in EXCHANGES.items():
        size = max(segment, len(request + reply) // 500)
        wire = Wire(lab, app, ip)
        for asked, answered in [(request, reply), (GET, FAILED), (request, reply)]:
            wire.ask(asked, size)
            wire.answer(answered, size)
        servers[name] = wire.server

    daemon.expect(wire.server, successes=2)
    circuits = {circuit["destination"]: circuit for circuit in daemon.circuits()}
    counts = {name: [circuits[str(server)][total]
                     for total in ("successes", "failures", "ignored", "unfollowed")]
              for name, server in servers.items()}
    assert counts == dict.fromkeys(EXCHANGES, [2, 1, 0, 0])


def test_o6_100_continue_is_not_the_answer(daemon, wire):
    wire.ask(b"PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
    wire.answer(b"HTTP/1.1 100 Continue\r\n\r\n")
    wire.ask(b"hi")
    wire.answer(response(500))

    expect_counts(daemon, wire.server, failures=1)


def test_an_answer_may_come_before_the_upload_ends(daemon, wire):
    wire.ask(b"PUT / HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(GET))
    wire.answer(FAILED)
    wire.ask(GET)
    wire.ask(GET)
    wire.answer(OK)

    expect_counts(daemon, wire.server, successes=1, failures=1)


def test_o6_nothing_is_parsed_after_an_upgrade(daemon, wire):
    wire.ask(b"GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
    wire.answer(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n" + FAILED)
    for _ in range(5):
        wire.ask(GET)
        wire.answer(FAILED)

    expect_counts(daemon, wire.server, successes=1)


@pytest.mark.parametrize("depth", [3, 100])
def test_pipelined_requests_each_get_their_outcome(daemon, wire, depth):
    wire.ask(GET * 2 * depth)
    wire.answer((response(200, FAILED) + FAILED) * depth)

    expect_counts(daemon, wire.server, successes=depth, failures=depth)


def test_a_head_request_in_a_pipeline_has_no_body(daemon, wire):
    wire.ask(GET + GET.replace(b"GET", b"HEAD") + GET)
    wire.answer(OK + b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(FAILED) + FAILED)

    expect_counts(daemon, wire.server, successes=2, failures=1)


def test_a_body_that_ends_with_the_connection_is_whole(daemon, wire):
    wire.ask(b"GET / HTTP/1.0\r\n\r\n")
    wire.answer(b"HTTP/1.0 200 OK\r\n\r\n" + FAILED)
    wire.peer.shutdown(socket.SHUT_WR)
    assert wire.client.recv(1) == b""
    wire.client.close()

    expect_counts(daemon, wire.server, successes=1, unfollowed=0)


def test_a_408_on_an_idle_connection_answers_no_call(daemon, wire):
    wire.ask(GET)
    wire.answer(OK)
    wire.answer(response(408) + FAILED)

    assert expect_unharmed(daemon, wire.server)["successes"] == 1


def drop_first_data(lab, direction, wire):
    return lab.drop_matching(
        f"tcp {direction} {wire.server.port} tcp flags & psh == psh numgen inc mod 1000 == 0")


def test_o6_a_retransmitted_request_is_one_call(lab, daemon, wire):
    lost = drop_first_data(lab, "dport", wire)

    for reply in (FAILED, OK):
        wire.ask(GET)
        wire.answer(reply)

    assert lost.packets == 1
    expect_counts(daemon, wire.server, successes=1, failures=1, unfollowed=0)


def test_o6_a_response_that_arrives_twice_is_one_outcome(lab, daemon, wire):
    wire.ask(GET)
    copies = lab.drop_matching(f"tcp dport {wire.server.port}")  # the acknowledgements

    wire.answer(FAILED)
    wait_until(lambda: copies.packets >= 3, "the server to send it again")
    copies.remove()
    wire.ask(GET)
    wire.answer(OK)

    expect_counts(daemon, wire.server, successes=1, failures=1, unfollowed=0)


@pytest.mark.parametrize("first, second", [
    (FAILED[:10], FAILED[10:]),
    (response(503, OK)[:-len(OK)], OK),
], ids=["in the head", "a body that looks like a head"])
def test_o6_reordered_segments_are_read_in_order(lab, daemon, wire, first, second):
    wire.ask(GET)
    lost = drop_first_data(lab, "sport", wire)

    wire.peer.sendall(first)
    wire.peer.sendall(second)
    wire.arrives(wire.client, first + second)
    assert lost.packets == 1

    # Bytes that TCP kept aside pass the hook only once, so the stream may be given up on.
    time.sleep(STATUS_AGE_S)
    circuit = daemon.circuit(wire.server)
    assert (circuit["successes"], circuit["failures"] + circuit["ignored"]) == (0, 1)


def test_loss_in_the_middle_of_a_download_keeps_the_stream_followed(lab, app, daemon):
    server = lab.http_server(response(200, FAILED * 50000), host=lab.host())
    connection = app.keep_alive(server)
    lost = lab.drop_matching(f"tcp sport {server.port} meta length > 1000 numgen inc mod 10 == 5")

    for _ in range(3):
        assert (connection.request(), connection.request("/status/503")) == (200, 503)

    assert lost.packets > 0
    expect_counts(daemon, server, successes=3, failures=3, unfollowed=0)


@pytest.mark.parametrize("nonsense", [
    b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: many\r\n\r\n",
    b"HTTP/1.1 200 OK\r\n" + CHUNKED + b"zz\r\n",
    b"\x00\x01\x02 nothing like HTTP\r\n",
])
def test_a_stream_that_cannot_be_followed_is_counted_and_no_longer_judged(daemon, wire, nonsense):
    wire.ask(GET)
    wire.answer(nonsense)
    for _ in range(5):
        wire.ask(GET)
        wire.answer(FAILED)

    daemon.expect(wire.server, unfollowed=1)
    expect_unharmed(daemon, wire.server)


def test_an_open_circuit_never_stops_a_stream_that_it_cannot_follow(lab, app):
    server = lab.http_server(b"HTTP/1.1 200 OK\r\nContent-Length: many\r\n\r\n")
    daemon = lab.protect(app, **TRIPS)
    lost = app.keep_alive(server)
    lost.send()
    assert b"many" in lost.socket.recv(1000)

    trip(app, daemon, server)

    assert lost.request("/status/200") == 200
    daemon.expect(server, still_passing=at_least(1))
