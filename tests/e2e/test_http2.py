# SPDX-License-Identifier: BSD-2-Clause
"""HTTP/2 in clear text, frame by frame."""

import time

import pytest
from h2.errors import ErrorCodes

from harness import REJECTED, outcome, reset, scaled
from harness.network import Filter
from http2_pair import GRPC, Listener, Pair
from stories import NEVER_TRIPS, RECOVERS, TRIPS, duration, expect_counts, health

ABORTED = "ECONNABORTED"
PACKET_HEADERS = 52  # IPv4, and TCP with timestamps


@pytest.fixture
def server(lab):
    return Listener(lab)


def trip(daemon, server, pair):
    pair.calls(*[503] * 5)
    daemon.expect(server, transitions=lambda into: into["open"] == 1)


@pytest.mark.parametrize("ip", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("server_first", [False, True])
def test_each_stream_is_a_call_and_the_connection_is_none(lab, app, ip, server_first):
    server = Listener(lab, ip)
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server, server_first)
    expect_counts(daemon, server, protocols=["http2"], status_visible=True)

    streams = [pair.ask() for _ in range(600)]
    for stream, status in zip(reversed(streams), [200, 503, 404, 500] * 150):
        pair.answer(stream, status)

    expect_counts(daemon, server, successes=300, failures=300)
    daemon.expect(server, failures_by_reason={"http_status": 300})
    assert health(daemon)["tables"]["connections"]["used"] == 1


def test_frames_may_be_cut_at_every_byte(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server)
    pair.client.byte_by_byte = pair.server.byte_by_byte = True

    pair.calls(503, 200, 503)

    expect_counts(daemon, server, successes=1, failures=2, unfollowed=0)


def answer_around_a_loss(lab, server, pair, *answers):
    """A 503 is lost on its way, and comes again after these further answers."""
    def encode(stream, status, size):
        pair.server.send_headers(stream, [(":status", str(status))])
        pair.server.send_data(stream, bytes(size), True)
        return pair.server.data_to_send()

    asked = [(pair.ask(), *answer) for answer in [(503, 77), *answers]]
    packets = [encode(*answer) for answer in asked]
    first = f"tcp sport {server.port} meta length {PACKET_HEADERS + len(packets[0])}"
    with Filter(lab.local, first, "drop") as loss:
        for packet in packets:
            pair.server.sock.sendall(packet)
        assert loss.packets
    size = sum(map(len, packets))
    while size:
        size -= len(data := pair.client.sock.recv(size))
        pair.client.receive_data(data)


def test_answers_that_overtake_a_lost_packet_still_count(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server)

    for _ in range(2):
        answer_around_a_loss(lab, server, pair, (200, 1000), (503, 4))

    expect_counts(daemon, server, successes=2, failures=4, unfollowed=0)


def test_o9_too_much_ahead_of_a_lost_packet_is_not_guessed_at(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server)

    answer_around_a_loss(lab, server, pair, (200, 10000))
    pair.calls(200)

    expect_counts(daemon, server, failures=1, ignored=1, unfollowed=1, status_visible=False)


def test_interim_statuses_pushes_and_long_blocks_leave_one_outcome_each(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server)

    pair.answer(stream := pair.ask(), 103, end=False)
    pair.server.push_stream(stream, 2, [(":method", "GET"), (":scheme", "http"),
                                        (":authority", "test"), (":path", "/pushed")])
    pair.answer(2, 503)
    pair.answer(stream, 503, {f"x-{n}": f"{n}~" * 2000 for n in range(8)}, end=False)
    pair.body(stream, b"\0\0\1\1\5\0\0\0\1\x88", end=False)
    pair.answer(stream, None, {"trailer": "1"})
    pair.calls(200, 503)

    expect_counts(daemon, server, successes=1, failures=2, unfollowed=0)


@pytest.mark.parametrize("keys, failures", [({}, 3), ({"failure_grpc": ["NOT_FOUND"]}, 1)])
def test_failure_grpc_chooses_the_statuses_that_fail(lab, app, server, keys, failures):
    daemon = lab.protect(app, **NEVER_TRIPS, **keys)
    pair = Pair(app, server)

    for code in range(17):
        pair.answer(pair.ask(), 200, GRPC | {"grpc-status": str(code)})

    expect_counts(daemon, server, successes=17 - failures, failures=failures)


def test_a_reset_is_a_failure_unless_it_asks_for_a_retry(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server)

    pair.reset(pair.ask(), ErrorCodes.INTERNAL_ERROR)
    pair.reset(pair.ask(), ErrorCodes.REFUSED_STREAM)
    pair.answer(stream := pair.ask(), 200, GRPC, end=False)
    pair.reset(stream, ErrorCodes.INTERNAL_ERROR)

    expect_counts(daemon, server, failures=2, ignored=1, failures_by_reason={"peer_reset": 2})


@pytest.mark.parametrize("give_up", [Pair.cancel, lambda pair, stream: pair.reset(stream, 8)],
                         ids=["by the client", "by the server at the client's deadline"])
def test_an_early_cancel_is_ignored_and_a_late_one_is_a_timeout(lab, app, server, give_up):
    daemon = lab.protect(app, **NEVER_TRIPS, cancel_grace=duration(1))
    pair = Pair(app, server)
    waiting, answering, uploading = pair.ask(), pair.ask(), pair.ask(end=False)
    pair.answer(answering, 200, GRPC, end=False)

    give_up(pair, pair.ask())
    time.sleep(scaled(1.1))
    pair.cancel(answering)
    pair.cancel(uploading)
    expect_counts(daemon, server, ignored=3)
    give_up(pair, waiting)

    expect_counts(daemon, server, failures=1, ignored=3, failures_by_reason={"caller_timeout": 1})


def test_a_graceful_goaway_is_ignored_and_earlier_streams_still_count(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server)
    served = pair.ask()
    pair.ask()
    pair.ask()

    # By hand, since this library sends nothing more after a GOAWAY.
    pair.server.sock.sendall(b"\0\0\x08\7\0\0\0\0\0" + served.to_bytes(4, "big") + bytes(4))
    pair.server.send_headers(served, [(":status", "200")], True)
    pair.server.sock.sendall(pair.server.data_to_send())
    pair.server.sock.close()

    expect_counts(daemon, server, successes=1, ignored=2)


@pytest.mark.parametrize("hang_up", [reset, lambda sock: sock.close()], ids=["reset", "close"])
def test_a_hangup_fails_each_stream_that_had_no_answer(lab, app, server, hang_up):
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server)
    pair.answer(pair.ask(), 200, GRPC, end=False)
    for _ in range(3):
        pair.ask()

    time.sleep(0.3)
    hang_up(pair.server.sock)

    daemon.expect(server, failures=3)
    pair.client.sock.close()
    expect_counts(daemon, server, failures=3, ignored=1)
    assert health(daemon)["tables"]["connections"]["used"] == 0


def test_streams_are_slow_only_while_an_answer_is_due_and_has_not_begun(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS, slow_call=duration(0.5))
    pair = Pair(app, server)
    pair.answer(streaming := pair.ask(), 200, GRPC, end=False)
    uploading = pair.ask(end=False)
    hung = [pair.ask() for _ in range(3)]

    expect_counts(daemon, server, slow=3)
    pair.answer(streaming, None, {"grpc-status": "0"})
    pair.client.end_stream(uploading)
    pair.to_server()
    pair.answer(uploading, 200)
    pair.answer(hung[0], 200)
    pair.answer(hung[1], 503)

    expect_counts(daemon, server, successes=2, slow=3, failures=1)


def test_streams_fail_when_the_server_vanishes(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS, unreachable_after="500ms")
    pair = Pair(app, server)
    for _ in range(3):
        pair.ask()

    with lab.drop(server.address):
        pair.client.ping(b"anybody?")
        pair.client.sock.sendall(pair.client.data_to_send())
        expect_counts(daemon, server, failures=3, failures_by_reason={"unacknowledged": 3})


def test_response_timeout_frees_a_caller_whose_stream_hangs(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS, response_timeout=duration(0.5))
    pair = Pair(app, server)
    first, _ = pair.ask(), pair.ask()
    pair.answer(first)

    assert outcome(pair.client.sock.recv, 1) == ABORTED
    expect_counts(daemon, server, successes=1, failures=1)


def test_max_in_flight_counts_streams_and_frees_them_as_they_are_answered(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS, max_in_flight=2)
    pair = Pair(app, server)
    pair.calls(*[200] * 50)

    streams = [pair.ask(), pair.ask()]
    assert app.knock(server) == REJECTED
    pair.answer(streams[0])
    pair.cancel(streams[1])

    daemon.expect(server, rejected=1, limits=lambda limits: limits["max_in_flight"]["use"] == 0)


def test_p1_an_open_circuit_stops_the_first_stream_that_finds_no_other(lab, app, server):
    daemon = lab.protect(app, **TRIPS)
    pair = Pair(app, server)
    pair.answer(download := pair.ask(), 200, end=False)
    trip(daemon, server, pair)

    pair.calls(200)
    daemon.expect(server, still_passing=1, rejected=0)
    pair.body(download, b"the rest")
    daemon.expect(server, still_passing=0)

    assert pair.ask() == ABORTED
    assert pair.requests == 7
    assert app.knock(server) == REJECTED
    daemon.expect(server, rejected=2)


def test_pooled_all_stops_a_busy_connection_at_once(lab, app, server):
    daemon = lab.protect(app, **TRIPS, pooled="all")
    pair = Pair(app, server)
    pair.ask()
    trip(daemon, server, pair)

    assert pair.ask() == ABORTED
    assert pair.requests == 6


@pytest.mark.parametrize("keys", [{"pooled": "off"}, {"mode": "observe"}], ids=str)
def test_some_rules_stop_nothing(lab, app, server, keys):
    daemon = lab.protect(app, **TRIPS, **keys)
    pair = Pair(app, server)
    trip(daemon, server, pair)

    pair.calls(200, 200)

    assert pair.requests == 7
    daemon.expect(server, state="open", rejected=0)


def test_a_held_stream_goes_out_when_the_lease_lapses(lab, app, server):
    daemon = lab.protect(app, **TRIPS)
    pair = Pair(app, server)
    trip(daemon, server, pair)
    daemon.pause()

    started = time.monotonic()
    pair.calls(200, 200)
    assert time.monotonic() - started > 1
    daemon.resume()

    assert pair.requests == 7
    daemon.expect(server, unfollowed=0, ignored=2)


def test_streams_of_a_busy_connection_serve_as_probes(lab, app, server):
    daemon = lab.protect(app, **RECOVERS)
    pair = Pair(app, server)
    pair.ask()
    trip(daemon, server, pair)
    daemon.expect(server, state="half-open", permits=5)

    streams = [pair.ask() for _ in range(7)]
    daemon.expect(server, permits=0)
    for stream in streams[5:]:
        pair.answer(stream, 503)
    for stream in streams[:3]:
        pair.answer(stream, 200)

    daemon.expect(server, state="closed", failures=5)


def test_one_endless_grpc_stream_closes_the_circuit(lab, app, server):
    daemon = lab.protect(app, **RECOVERS | {"probe_timeout": "500ms"})
    trip(daemon, server, Pair(app, server))
    daemon.expect(server, state="half-open")

    pair = Pair(app, server)
    pair.answer(pair.ask(), 200, GRPC, end=False)

    daemon.expect(server, state="closed")


def test_retry_after_lengthens_the_open_time(lab, app, server):
    daemon = lab.protect(app, **TRIPS | {"open_for": "1s", "open_for_max": "1h"})
    pair = Pair(app, server)

    for _ in range(5):
        pair.answer(pair.ask(), 503, {"retry-after": "600"})

    assert daemon.expect(server, state="open")["until"] > time.time() + 500


def test_o9_a_connection_older_than_the_daemon_shows_no_status(lab, app, server):
    pair = Pair(app, server)
    pair.calls(503)
    daemon = lab.protect(app, **TRIPS)

    pair.calls(*[503] * 20)

    circuit = daemon.expect(server, status_visible=False, state="closed", failures=0)
    assert circuit["successes"] <= 1 and "http2" not in circuit["protocols"]


def test_o9_a_new_daemon_does_not_guess_at_the_old_ones_tables(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server)
    pair.calls(503)
    daemon.expect(server, failures=1)
    daemon.kill()
    daemon = lab.daemon()

    pair.calls(200)
    daemon.expect(server, ignored=1)
    pair.calls(200, 503)

    daemon.expect(server, status_visible=False, unfollowed=1, successes=0, failures=1)


def test_o9_a_lost_event_ends_the_judging_of_its_connection(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server)
    pair.ask()

    daemon.pause()
    for call in range(100):
        pair.answer(pair.ask(), 200, {"filler": f"{call}~" * 6000})
    daemon.resume()
    before = daemon.expect(server, unfollowed=1, status_visible=False,
                           successes=lambda count: 0 < count < 100)
    pair.calls(503, 200)

    expect_counts(daemon, server, successes=before["successes"], ignored=2)
    assert health(daemon)["faults"]["events_lost"] > 0
    assert health(daemon)["tables"]["connections"]["used"] == 1


def test_o9_a_block_that_cannot_be_decoded_is_no_success(lab, app, server):
    daemon = lab.protect(app, **NEVER_TRIPS)
    pair = Pair(app, server)
    pair.ask()

    status_200_then_no_such_entry = b"\0\0\2\1\5\0\0\0\1\x88\xfe"
    pair.server.sock.sendall(status_200_then_no_such_entry)

    expect_counts(daemon, server, ignored=1, status_visible=False)
