# SPDX-License-Identifier: BSD-2-Clause
"""When a circuit opens, how long it stays open, and how its probes close it."""

import itertools
import socket
import threading
import time
from pathlib import Path

import pytest

from harness import (CONNECTED, REJECTED, Stopwatch, holds_for, outcome, policy, scaled,
                     wait_until, workload)
from stories import (RECOVERS, STOPPED, TRIPS, at_least, call_until, duration, echo, exchange,
                     expect_counts, times_opened, trip)

RATE_ONLY = {"consecutive_failures": "off", "window": duration(10)}


def test_s1_the_twentieth_failure_opens_and_rejections_change_nothing(lab, app):
    server = lab.http_server(503)
    daemon = lab.protect(app, **RATE_ONLY, open_for="10m")

    assert app.get_many(19, server) == [503] * 19
    expect_counts(daemon, server, failures=19, state="closed")
    assert app.get(server) == 503
    opened = daemon.expect(server, state="open")

    assert app.fork(lambda: {app.knock(server) for _ in range(10000)}).result() == {REJECTED}
    after = expect_counts(daemon, server, failures=20, rejected=10000, state="open")
    assert after["until"] == pytest.approx(opened["until"], abs=0.05)
    assert after["cause"] == opened["cause"]
    assert server.connections == 20


def test_s1_twenty_cycles_of_breaking_and_healing_are_alike(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **RATE_ONLY, open_for="100ms", open_for_max="100ms", probes=1)

    for cycle in range(20):
        assert app.get_many(19, server, "/status/503") == [503] * 19
        assert times_opened(daemon.expect(server, failures=20 * cycle + 19)) == cycle
        assert app.get(server, "/status/503") == 503
        daemon.expect(server, state="half-open")
        assert app.get(server) == 200
        assert times_opened(daemon.expect(server, state="closed")) == cycle + 1


def test_the_rate_opens_on_reaching_its_limit_and_not_before(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **RATE_ONLY, failure_rate="25%", open_for="10m")

    assert app.get_many(30, server) + app.get_many(9, server, "/status/500") == (
        [200] * 30 + [500] * 9)
    expect_counts(daemon, server, successes=30, failures=9, state="closed")
    assert app.get(server, "/status/500") == 500

    daemon.expect(server, state="open", trigger="failure_rate")


def test_a_success_that_completes_min_calls_can_open_the_circuit(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **RATE_ONLY, open_for="10m")

    app.get_many(15, server, "/status/500")
    assert app.get_many(5, server) == [200] * 5

    daemon.expect(server, state="open", successes=5, failures=15)


def test_failures_leave_a_time_window(lab, app):
    server = lab.http_server(503)
    daemon = lab.protect(app, consecutive_failures="off", window="1s", min_calls=5)

    assert app.get_many(4, server) == [503] * 4
    time.sleep(1.5)
    assert app.get_many(4, server) == [503] * 4

    expect_counts(daemon, server, failures=8, state="closed")


def test_failures_leave_a_count_window(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, window="10 calls", open_for="10m")

    for _ in range(5):
        app.get_many(6, server)
        app.get_many(4, server, "/status/503")
    expect_counts(daemon, server, successes=30, failures=20, state="closed")
    assert app.get(server, "/status/503") == 503

    daemon.expect(server, state="open")


@pytest.mark.alone
def test_s2_a_short_burst_opens_nothing_and_an_outage_opens_in_a_second(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app)
    busy = app.keep_alive(server)

    for path in ["/"] * 1000 + ["/status/503"] * 30 + ["/"] * 1000:
        busy.request(path)
    expect_counts(daemon, server, successes=2000, failures=30, state="closed")

    server.reply = 503
    outage = Stopwatch()
    call_until(REJECTED, app.get, server, interval=0.01)
    assert 1 <= outage.seconds < 1 + scaled(0.3)
    daemon.expect(server, state="open", trigger="consecutive_failures")


def test_a_quiet_service_opens_on_a_run_of_failures_longer_than_the_window(lab, app):
    server = lab.http_server(503)
    daemon = lab.protect(app, window="1s", open_for="10m")

    for _ in range(10):
        time.sleep(0.25)
        assert app.get(server) == 503

    daemon.expect(server, state="open", trigger="consecutive_failures")


def test_s3_exactly_the_probes_arrive_when_many_processes_race_for_them(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **RECOVERS | {"open_for": "1s", "open_for_max": "1s"}, probes=5)
    enough = lab.dir / "enough"

    def crowd():
        admitted = []
        while not enough.exists():
            connection = outcome(app.keep_alive, server)
            if connection != REJECTED:
                connection.send("/probe")
                admitted.append(connection)
        return len(admitted)

    trip(app, daemon, server)
    server.hold()
    crowds = [app.fork(crowd) for _ in range(4)]
    rejected = daemon.expect(server, state="half-open", permits=0)["rejected"]
    daemon.expect(server, rejected=at_least(rejected + 200))
    wait_until(lambda: len(server.requests) >= 10)

    assert server.connections == len(server.requests) == 5 + 5
    enough.touch()
    assert sum(each.result() for each in crowds) >= 5


def kill_a_waiting_client(app, server):
    server.hold()
    client = app.fork(app.get, server, "/doomed")
    wait_until(lambda: server.requests[-1].path == "/doomed")
    client.kill()
    server.release()


def connect_and_stay_silent(app, server):
    app.connect(server)


def fail_locally_and_keep_the_socket(app, server):
    """The kernel finds this mistake only after the connect hook has admitted the call."""
    sock = app.socket(socket.AF_INET6)
    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    assert outcome(sock.connect, (f"::ffff:{server.ip}", server.port)) == "ENETUNREACH"
    return sock


def fail_locally(app, server):
    fail_locally_and_keep_the_socket(app, server).close()


@pytest.mark.parametrize("waste, probe_timeout", [
    (kill_a_waiting_client, "10m"),
    (fail_locally, "10m"),
    (fail_locally_and_keep_the_socket, "1s"),
    (connect_and_stay_silent, "1s"),
])
def test_s4_a_wasted_probe_comes_back(lab, app, waste, probe_timeout):
    server = lab.http_server()
    daemon = lab.protect(app, **RECOVERS | {"probe_timeout": probe_timeout}, probes=1)
    trip(app, daemon, server)
    daemon.expect(server, state="half-open")

    waste(app, server)

    daemon.expect(server, state="half-open", permits=1)
    assert app.get(server) == 200
    assert times_opened(daemon.expect(server, state="closed", successes=1, failures=5)) == 1


@pytest.mark.parametrize("status", [200, 500])
def test_s5_answers_to_calls_from_before_the_trip_are_no_probes(lab, app, status):
    released = threading.Event()
    lab.callback(released.set)
    server = lab.http_server(lambda request: released.wait() and status)
    daemon = lab.protect(app, **RECOVERS)
    parked = [app.keep_alive(server) for _ in range(30)]
    for connection in parked:
        connection.send()

    trip(app, daemon, server)
    daemon.expect(server, state="half-open")
    released.set()

    assert [connection.receive() for connection in parked] == [status] * 30
    circuit = expect_counts(daemon, server, failures=5, ignored=30, state="half-open", permits=5)
    assert times_opened(circuit) == 1


def test_s6_one_long_lived_connection_closes_the_circuit(lab, app):
    server = lab.tcp_server(echo)
    daemon = lab.protect(app, **RECOVERS | {"probe_timeout": "1s"}, probes=5)
    server.stop()
    assert app.get_many(5, server) == ["ECONNREFUSED"] * 5
    daemon.expect(server, state="half-open")
    server.start()

    only = app.connect(server)
    assert exchange(only) == b"ping\n"

    daemon.expect(server, state="closed")
    assert exchange(only) == b"ping\n"


def test_failed_probes_reopen_as_soon_as_the_rest_cannot_change_the_verdict(lab, app):
    server = lab.http_server(503)
    daemon = lab.protect(app, **RECOVERS, probes=5)
    trip(app, daemon, server)
    daemon.expect(server, state="half-open")

    assert app.get_many(2, server) == [503] * 2
    assert times_opened(expect_counts(daemon, server, failures=7, state="half-open")) == 1
    assert app.get(server) == 503

    daemon.expect(server, transitions=lambda into: (into["open"], into["closed"]) == (2, 0))


def pauses_between_probes(app, server, rounds):
    """Calls without end; returns the times from each call that arrived to the next."""
    first = len(server.requests) - 1
    wait_until(lambda: app.get(server) and len(server.requests) > first + rounds,
               f"{rounds} probes", timeout=30, interval=0.01)
    times = [request.time for request in server.requests[first:]]
    return [later - earlier for earlier, later in itertools.pairwise(times)]


BACKS_OFF = TRIPS | {"open_for": "100ms", "open_for_max": "800ms", "jitter": "0%", "probes": 1}


def test_s7_the_open_time_doubles_up_to_its_maximum(lab, app):
    server = lab.http_server(503)
    daemon = lab.protect(app, **BACKS_OFF)
    assert app.get(server, "/status/200") == 200
    assert app.get_many(4, server) == [503] * 4
    daemon.expect(server, state="half-open")

    pauses = pauses_between_probes(app, server, rounds=10)

    for pause, least in zip(pauses, [0.1, 0.2, 0.4] + [0.8] * 7, strict=True):
        assert pause >= least, pauses
    assert min(pauses[-5:]) < 0.8 + scaled(0.2), pauses


def test_a_circuit_that_never_had_a_success_does_not_back_off(lab, app):
    server = lab.http_server(503)
    trip(app, lab.protect(app, **BACKS_OFF), server)

    pauses = pauses_between_probes(app, server, rounds=10)

    assert 0.1 <= min(pauses[-5:]) < 0.1 + scaled(0.2), pauses


def test_s7_circuits_that_trip_together_probe_at_different_times(lab, app):
    daemon = lab.protect(app, **TRIPS | {"open_for": "100s"})

    for dead in [lab.local.unused_address() for _ in range(20)]:
        app.get_many(5, dead)

    wait_until(lambda: len(daemon.circuits(state="open")) == 20)
    open_times = sorted(circuit["until"] - circuit["since"] for circuit in daemon.circuits())
    assert 79.9 <= open_times[0] and open_times[-1] <= 120.1
    assert open_times[-1] - open_times[0] > 10


@pytest.mark.parametrize("step_s", [+86400, -86400])
def test_s7_a_step_of_the_wall_clock_changes_nothing(lab, app, step_s):
    server = lab.http_server()
    clock = lab.dir / "clock"
    clock.write_text("+0\n")
    open_s = scaled(3)
    keys = TRIPS | {"open_for": duration(3), "jitter": "0%"}
    daemon = lab.daemon(policy(workload(app, **keys)), env={
        "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
        "FAKETIME_TIMESTAMP_FILE": str(clock), "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1", "ASAN_OPTIONS": "verify_asan_link_order=0"})
    trip(app, daemon, server)

    clock.write_text(f"{step_s:+}\n")
    assert daemon.circuit(server)["since"] == pytest.approx(time.time() + step_s, abs=600)

    call_until(200, app.get, server)
    assert open_s <= server.requests[-1].time - server.requests[-2].time < open_s + scaled(1)


def test_s8_bare_health_checks_do_not_close_the_circuit_of_a_failing_server(lab, app):
    server = lab.http_server(503)
    daemon = lab.protect(app, open_for="200ms", probe_timeout="300ms")

    def one_request_among_health_checks():
        assert app.get(server) in (503, *STOPPED)
        for _ in range(5):
            assert app.knock(server) in (CONNECTED, REJECTED)
        return times_opened(daemon.circuit(server)) >= 3

    wait_until(one_request_among_health_checks, "three openings")
    holds_for(1.5, lambda: app.knock(server) and daemon.state(server) != "closed")
    circuit = daemon.circuit(server)
    assert (circuit["successes"], circuit["transitions"]["closed"]) == (0, 0)


def test_s9_a_server_slower_than_probe_timeout_still_recovers(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **RECOVERS | {"probe_timeout": "5s"})
    trip(app, daemon, server)
    server.delay = 8

    call_until(200, app.get, server)

    assert times_opened(daemon.expect(server, state="closed")) == 1
