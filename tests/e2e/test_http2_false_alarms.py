# SPDX-License-Identifier: BSD-2-Clause
"""HTTP/2 streams that end badly through no fault of the server, and must not count against it."""

import select
import time

import pytest
from h2.errors import ErrorCodes

from harness import reset, scaled
from http2_pair import GRPC, Listener, Pair
from stories import NEVER_TRIPS, TRIPS, expect_counts

GRACEFUL_GOAWAY = b"\0\0\x08\7\0\0\0\0\0\x7f\xff\xff\xff\0\0\0\0"
ENDINGS = {
    "cancel": lambda pair, streams: [pair.cancel(stream) for stream in streams],
    "reset streams": lambda pair, streams: [pair.reset(stream, ErrorCodes.PROTOCOL_ERROR)
                                            for stream in streams],
    "deadline": lambda pair, streams: [pair.answer(stream, 200, GRPC | {"grpc-status": "4"})
                                       for stream in streams],
    "server closes": lambda pair, streams: pair.server.sock.close(),
    "server resets": lambda pair, streams: reset(pair.server.sock),
}


@pytest.fixture
def server(lab):
    return Listener(lab)


@pytest.mark.parametrize("ending", ENDINGS)
def test_uploads_that_their_caller_never_finishes_are_ignored(lab, app, server, ending):
    daemon = lab.protect(app, cancel_grace="200ms")
    pair = Pair(app, server)
    streams = [pair.ask(end=False) for _ in range(3)]

    time.sleep(0.3)
    ENDINGS[ending](pair, streams)

    expect_counts(daemon, server, ignored=3)


def test_a_reset_of_an_upload_that_goes_on_is_a_failure(lab, app, server):
    daemon = lab.protect(app)
    pair = Pair(app, server)
    stream = pair.ask(end=False)
    time.sleep(0.3)
    pair.client.send_data(stream, b"more")
    pair.server.reset_stream(stream, ErrorCodes.INTERNAL_ERROR)

    for end in (pair.client, pair.server):
        end.sock.sendall(end.data_to_send())

    expect_counts(daemon, server, failures=1)


@pytest.mark.parametrize("unavailable", [False, True], ids=["close", "UNAVAILABLE"])
def test_long_polls_that_outlast_a_graceful_goaway_open_nothing(lab, app, server, unavailable):
    """As under a gRPC server's maximum connection age."""
    daemon = lab.protect(app)
    pair = Pair(app, server)
    streams = [pair.ask() for _ in range(30)]

    pair.server.sock.sendall(GRACEFUL_GOAWAY)
    time.sleep(0.3)
    for stream in streams if unavailable else []:
        fields = {":status": "200"} | GRPC | {"grpc-status": "14"}
        pair.server.send_headers(stream, list(fields.items()), True)
    pair.server.sock.sendall(pair.server.data_to_send())
    pair.server.sock.close()

    expect_counts(daemon, server, ignored=30, state="closed")


def test_a_connection_is_not_stopped_over_an_answer_that_is_still_unread(lab, app, server):
    daemon = lab.protect(app, **TRIPS)
    pair = Pair(app, server)
    pair.server.send_headers(pair.ask(), [(":status", "200")], True)
    pair.server.sock.sendall(answer := pair.server.data_to_send())
    assert select.select([pair.client.sock], [], [], scaled(5))[0]
    lab.netbreaker("force", "open", server)

    assert (stream := pair.ask()) == 3
    pair.client.receive_data(pair.client.sock.recv(len(answer)))
    pair.answer(stream)
    pair.server.ping(b"unread!!")  # it is no answer, and spares nothing
    pair.server.sock.sendall(pair.server.data_to_send())
    assert select.select([pair.client.sock], [], [], scaled(5))[0]

    pair.client.send_headers(5, [(":method", "GET"), (":scheme", "http"), (":authority", "test"),
                                 (":path", "/")], True)
    pair.client.sock.sendall(pair.client.data_to_send())
    daemon.expect(server, rejected=1)


def test_a_close_that_overtakes_the_answers_is_no_hangup(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server)
    streams = [pair.ask() for _ in range(3)]
    time.sleep(0.3)
    lost = lab.drop_matching(f"tcp sport {server.port} tcp flags & psh == psh "
                             "numgen inc mod 1000 == 0")

    for stream in streams:
        pair.server.send_headers(stream, [(":status", "200")])
        pair.server.send_data(stream, bytes(10000), True)
        pair.server.sock.sendall(pair.server.data_to_send())
    pair.server.sock.close()
    while pair.client.sock.recv(65536):
        pass

    assert lost.packets == 1
    expect_counts(daemon, server, successes=1, ignored=2)
