# SPDX-License-Identifier: BSD-2-Clause
"""rate_limit, retry_budget, ramp and Retry-After: how many calls reach a server, and when."""

import time

import pytest

from harness import REJECTED, Stopwatch, holds_for, outcome, response, scaled, wait_until

NEVER_OPENS = {"failure_rate": "off", "consecutive_failures": "off"}


def arrivals(server, start, end):
    return sum(start <= request.time < end for request in server.requests)


def call_afresh(app, server, until):
    while time.monotonic() < until:
        app.get(server)
        time.sleep(0.002)


def call_on_a_pool(app, server, until):
    """Keeps its connection for as long as it is allowed to."""
    def converse():
        with app.keep_alive(server) as connection:
            while time.monotonic() < until and connection.request() == 200:
                pass

    while time.monotonic() < until:
        outcome(converse)
        time.sleep(0.002)


def test_rate_limit_holds_within_2_percent_over_ten_seconds(lab, app):
    servers = {call_afresh: lab.http_server(), call_on_a_pool: lab.http_server()}
    daemon = lab.protect(app, rate_limit="50/s")
    start = time.monotonic() + 1  # by when the burst is spent
    callers = [app.fork(caller, app, server, start + 10.2)
               for caller, server in servers.items() for _ in range(4)]
    for caller in callers:
        caller.result()

    for server in servers.values():
        assert arrivals(server, start, start + 10) == pytest.approx(500, rel=0.02)
        daemon.expect(server, state="closed", failures=0, successes=len(server.requests),
                      rejected_by_reason=lambda reasons: list(reasons) == ["rate_limit"])


def test_burst_is_what_may_pass_at_once(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, rate_limit="1/m", burst=7)
    assert app.get_many(10, server) == [200] * 7 + [REJECTED] * 3
    daemon.expect(server, successes=7, rejected_by_reason={"rate_limit": 3})


def test_each_request_of_a_connection_counts_against_the_rate(lab, app):
    server = lab.http_server()
    lab.protect(app, rate_limit="1/m", burst=3)
    connection = app.keep_alive(server)
    assert [connection.request() for _ in range(4)] == [200] * 3 + ["ECONNABORTED"]
    assert len(server.requests) == 3


def test_a_call_that_a_bulkhead_rejects_spends_none_of_the_rate(lab, app):
    server = lab.http_server()
    lab.protect(app, rate_limit="1/m", burst=2, max_connections=1)
    with app.keep_alive(server):
        assert app.get_many(5, server) == [REJECTED] * 5
    assert app.get(server) == 200


@pytest.mark.alone
def test_retry_budget_holds_curls_retries_to_the_budget(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, retry_budget="20%", **NEVER_OPENS)
    rate, start = 20, time.monotonic() + 0.2
    failing, end = start + 4, start + 12
    server.reply = lambda request: 200 if request.time < failing else 503

    curls = []
    for number in range(int((end - start) * rate)):
        time.sleep(max(start + number / rate - time.monotonic(), 0))
        curls.append(app.start("curl", "-s", "--retry", 3, "--retry-delay", 1,
                               "--retry-connrefused", server.url))
    for curl in curls:
        curl.finish()

    healthy_rate = arrivals(server, start + 1, failing) / 3
    assert healthy_rate == pytest.approx(rate, rel=0.1)
    # Unchecked, the load would be four times the healthy one. The 5% is for where calls fall.
    assert 0.8 * rate <= arrivals(server, failing + 1, end) / 7 <= 1.2 * healthy_rate * 1.05
    daemon.expect(server, state="closed", failures=arrivals(server, failing, float("inf")),
                  rejected_by_reason=lambda reasons: reasons.get("retry_budget", 0) > 8 * rate)


def call_steadily(app, server, seconds, pause=0.02):
    watch, seen = Stopwatch(), []
    while watch.seconds < seconds:
        seen.append(app.get(server))
        time.sleep(pause)
    return seen


def test_retry_budget_never_throttles_a_cold_start(lab, app):
    server = lab.http_server(503)
    daemon = lab.protect(app, retry_budget="20%", **NEVER_OPENS)
    assert set(call_steadily(app, server, 1.5, pause=0.002)) == {503}
    server.reply = 200
    assert app.get_many(200, server) == [200] * 200
    daemon.expect(server, rejected=0, throttled=False)


def test_retry_budget_never_throttles_a_healthy_rise(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, retry_budget="20%")
    call_steadily(app, server, 2.5, pause=0.05)
    for _ in range(10):
        assert app.get_many(99, server) == [200] * 99
        assert app.get(server, "/status/503") == 503
    daemon.expect(server, rejected=0, failures=10, throttled=False)


def throttle(app, server):
    """Teaches the budget a low rate, then fails much faster. Returns what the failing calls saw."""
    call_steadily(app, server, scaled(3), pause=scaled(0.1))
    server.reply = 503
    return app.fork(app.get_many, 200, server).result()


def test_retry_budget_lifts_when_the_server_heals(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, retry_budget="20%", **NEVER_OPENS)
    assert REJECTED in throttle(app, server)
    daemon.expect(server, throttled=True)
    server.reply = 200
    wait_until(lambda: app.get_many(50, server) == [200] * 50)
    daemon.expect(server, throttled=False)


def test_retry_budget_only_counts_in_observe_mode(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, mode="observe", retry_budget="20%", **NEVER_OPENS)
    assert throttle(app, server) == [503] * 200
    daemon.expect(server, rejected=0, would_reject_by_reason=lambda seen: "retry_budget" in seen)


def recover(app, server):
    """Trips a circuit that has `min_calls: 5` and `probes: 1`, and lets its probe pass."""
    assert app.get_many(5, server, "/status/503") == [503] * 5
    wait_until(lambda: app.knock(server) == REJECTED, interval=0.002)
    wait_until(lambda: app.get(server) == 200)


def test_traffic_returns_gradually_over_the_ramp(lab, app):
    server = lab.http_server()
    ramp = scaled(3)
    daemon = lab.protect(app, min_calls=5, probes=1, open_for=f"{scaled(300):g}ms",
                         ramp=f"{ramp:g}s")
    assert app.get_many(4, lab.http_server()) == [200] * 4, "a new circuit has no ramp"
    recover(app, server)

    thirds = [call_steadily(app, server, ramp / 3, pause=0.002) for _ in range(3)]
    shares = [seen.count(200) / len(seen) for seen in thirds]
    assert shares == pytest.approx([0.25, 0.55, 0.85], abs=0.2) and shares == sorted(shares)
    daemon.expect(server, state="closed", failures=5, shed_ppm=0,
                  rejected_by_reason=lambda reasons: reasons["ramp"] > 0)
    assert app.get_many(100, server) == [200] * 100


@pytest.mark.parametrize("retry_after, open_s", [
    ("600", 600), ("1", 60), ("86400", 1200), ("Fri, 31 Dec 2100 23:59:59 GMT", 60),
])
def test_retry_after_lengthens_the_open_time_up_to_its_maximum(lab, app, retry_after, open_s):
    server = lab.http_server(response(503, headers={"retry-AFTER": retry_after}))
    daemon = lab.protect(app, min_calls=5, open_for="1m", open_for_max="20m", jitter="off")
    app.get_many(5, server)
    circuit = daemon.expect(server, state="open")
    assert circuit["until"] - circuit["since"] == pytest.approx(open_s, abs=1)


def test_no_probe_comes_before_the_time_that_the_server_asked_for(lab, app):
    server = lab.http_server(response(503, headers={"Retry-After": 2}))
    lab.protect(app, min_calls=5, open_for="100ms")
    app.get_many(5, server)
    wait_until(lambda: app.knock(server) == REJECTED, interval=0.002)
    wait_until(lambda: app.get(server) == 503)
    assert server.requests[5].time - server.requests[4].time >= 2


def test_retry_after_on_a_status_that_is_no_failure_opens_nothing(lab, app):
    server = lab.http_server(response(429, headers={"Retry-After": 30}))
    daemon = lab.protect(app, min_calls=5)
    holds_for(0.3, lambda: app.get_many(5, server) == [429] * 5)
    daemon.expect(server, state="closed", failures=0)
