# SPDX-License-Identifier: BSD-2-Clause
"""max_connections, max_connecting and max_in_flight: exact, and never leaking a slot."""

import contextlib
import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import (CONNECTED, REJECTED, Address, Connection, Hangup, outcome, policy, scaled,
                     wait_until, workload)

BULKHEADS = ["max_connections", "max_connecting", "max_in_flight"]
NEVER_OPENS = {"failure_rate": "off", "consecutive_failures": "off"}


def using(limit, /, **wanted):
    return lambda limits: wanted.items() <= limits[limit].items()


def begin_connect(sock, to):
    """Whether the connect was admitted."""
    sock.setblocking(False)
    result = sock.connect_ex((to.ip, to.port))
    assert result in (errno.EINPROGRESS, errno.ECONNREFUSED), errno.errorcode[result]
    return result == errno.EINPROGRESS


def begin_connects(app, count, to):
    """Returns the sockets that were admitted."""
    return [sock for sock in (app.socket() for _ in range(count)) if begin_connect(sock, to)]


def stalling_server(lab, limit):
    """A server at which calls stay in the stage that the limit counts."""
    server = lab.http_server(Hangup.NEVER)
    if limit == "max_connecting":
        lab.drop(server, syn_only=True)
    return server


def stall_calls(app, count, to):
    """Returns the sockets of the calls that were admitted, with a request on each if it can be."""
    admitted = begin_connects(app, count, to)
    for sock in admitted:
        with contextlib.suppress(BlockingIOError):
            Connection(sock).send()
    return admitted


@pytest.mark.parametrize("limit", BULKHEADS)
def test_callers_on_every_cpu_get_exactly_the_limit_and_a_kill_frees_it(lab, app, limit):
    server = stalling_server(lab, limit)
    daemon = lab.protect(app, **NEVER_OPENS, **{limit: 25})
    cpus = sorted(os.sched_getaffinity(0))
    start = time.monotonic() + scaled(0.5)

    def rush(number):
        os.sched_setaffinity(0, {cpus[number % len(cpus)]})
        time.sleep(max(start - time.monotonic(), 0))
        admitted = stall_calls(app, 50, server)
        (lab.dir / f"{number}.admitted").write_text("x" * len(admitted))
        time.sleep(scaled(60))

    for number in range(4):
        app.fork(rush, number)
    daemon.expect(server, rejected_by_reason={limit: 175},
                  limits=using(limit, limit=25, use=25, peak=25))
    wait_until(lambda: sum(path.stat().st_size for path in lab.dir.glob("*.admitted")) == 25)
    if limit != "max_connecting":
        wait_until(lambda: len(server.requests) == server.connections == 25)

    app.kill()
    daemon.expect(server, limits=using(limit, use=0, peak=25))
    assert len(stall_calls(app, 30, server)) == 25


def test_churn_never_exceeds_the_limit_and_ends_at_zero(lab, app):
    server = lab.nginx()
    daemon = lab.protect(app, max_connections=3, max_connecting=2, max_in_flight=2)
    callers = [app.fork(app.get_many, 500, server) for _ in range(4)]
    seen = [result for caller in callers for result in caller.result()]

    assert set(seen) <= {200, REJECTED, "ECONNABORTED"}
    wait_until(lambda: len(server.requests) == seen.count(200))
    circuit = daemon.expect(
        server, state="closed", failures=0, successes=seen.count(200),
        rejected=len(seen) - seen.count(200),
        limits=lambda limits: not any(each["use"] for each in limits.values()))
    assert all(1 <= each["peak"] <= each["limit"] for each in circuit["limits"].values())


def test_an_idle_connection_counts_as_a_connection_only(lab, app):
    server = lab.http_server()
    lab.protect(app, max_connections=3, max_connecting=1, max_in_flight=1)
    pool = []
    for _ in range(3):
        pool.append(app.keep_alive(server))
        assert pool[-1].request() == 200

    assert app.get(server) == REJECTED
    assert [connection.request() for connection in pool] == [200] * 3
    pool[0].close()
    assert app.get(server) == 200


def test_max_in_flight_stops_a_request_on_a_pooled_connection(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, max_in_flight=2)
    pool = []
    for _ in range(4):
        pool.append(app.keep_alive(server))
        assert pool[-1].request() == 200
    server.hold()
    pool[0].send()
    pool[1].send()

    assert pool[2].request("/too-many") == "ECONNABORTED"
    server.release()
    assert [pool[0].receive(), pool[1].receive(), pool[3].request()] == [200] * 3
    assert "/too-many" not in [request.path for request in server.requests]
    daemon.expect(server, failures=0, rejected_by_reason={"max_in_flight": 1},
                  limits=using("max_in_flight", use=0, peak=2))


@pytest.mark.parametrize("limit", BULKHEADS)
def test_a_refused_socket_that_is_never_closed_holds_no_slot(lab, app, limit):
    nobody = lab.local.unused_address()
    daemon = lab.protect(app, **NEVER_OPENS, **{limit: 2})
    for sock in [app.socket() for _ in range(10)]:
        assert outcome(sock.connect, nobody) == "ECONNREFUSED"
    daemon.expect(nobody, failures=10, rejected=0, limits=using(limit, use=0))


@pytest.mark.parametrize("limit", BULKHEADS)
def test_a_connect_with_no_route_holds_no_slot(lab, app, limit):
    nowhere = Address("198.18.99.1", 80)  # the test's namespace has only loopback
    daemon = lab.protect(app, **{limit: 2})
    for _ in range(10):
        assert app.knock(nowhere) == "ENETUNREACH"

    kept = [app.socket(), app.socket()]
    assert [outcome(sock.connect, nowhere) for sock in kept * 3] == ["ENETUNREACH"] * 6
    daemon.expect(nowhere, failures=0, rejected=0, limits=using(limit, use=0))
    assert app.knock(nowhere) == "ENETUNREACH"


def test_a_connection_that_the_peer_reset_holds_no_slot(lab, app):
    server = lab.http_server(Hangup.RESET)
    daemon = lab.protect(app, max_connections=1, max_in_flight=1)
    for _ in range(5):
        assert app.keep_alive(server).request() == "ECONNRESET"
    daemon.expect(server, failures=5, rejected=0, limits=using("max_connections", use=0))


def test_a_timeout_frees_the_slot(lab, app):
    server = lab.http_server(Hangup.NEVER)
    daemon = lab.protect(app, max_connections=1, max_in_flight=1, response_timeout="100ms")
    for _ in range(3):
        assert app.keep_alive(server).request() == "ECONNABORTED"
    daemon.expect(server, failures=3, rejected=0, limits=using("max_in_flight", use=0))


@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.parametrize("limit", BULKHEADS)
def test_slots_are_right_after_a_restart_of_the_daemon(lab, app, limit, ending):
    server = stalling_server(lab, limit)
    daemon = lab.protect(app, **NEVER_OPENS, **{limit: 4})
    calls = stall_calls(app, 4, server)
    getattr(daemon, ending)()
    calls.pop().close()
    daemon = lab.daemon()

    daemon.expect(server, limits=using(limit, use=3))
    calls += stall_calls(app, 3, server)
    assert len(calls) == 4
    for sock in calls:
        sock.close()
    daemon.expect(server, limits=using(limit, use=0))


def test_a_limit_set_by_a_reload_counts_the_connections_already_there(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app)
    old = [app.keep_alive(server) for _ in range(3)]
    assert [connection.request() for connection in old[1:]] == [200] * 2
    daemon.reload(policy(workload(app, max_connections=4)))
    daemon.expect(server, limits=using("max_connections", limit=4, use=3))
    new = begin_connects(app, 3, server)
    assert len(new) == 1

    for sock in old + new:
        sock.close()
    daemon.expect(server, limits=using("max_connections", use=0))
    assert len(begin_connects(app, 6, server)) == 4


def test_limits_count_per_circuit(lab, app):
    full, other = lab.http_server(), lab.http_server()
    lab.protect(app, max_connections=1, reject_with="EHOSTUNREACH")
    app.connect(full)
    assert (app.knock(full), app.knock(other)) == ("EHOSTUNREACH", CONNECTED)


def test_a_hung_dependency_holds_only_its_share_of_a_worker_pool(lab, app):
    healthy, hung = lab.http_server(), lab.http_server()
    hung.hold()
    daemon = lab.protect(app, rules=[{"to": hung, "max_in_flight": 3}])

    with ThreadPoolExecutor(8) as workers:
        calls = [(workers.submit(app.get, hung), workers.submit(app.get, healthy))
                 for _ in range(40)]
        wait_until(lambda: sum(not call.done() for pair in calls for call in pair) == 3)
        assert len(hung.requests) == 3
        hung.release()

    assert [call.result() for _, call in calls] == [200] * 40
    daemon.expect(hung, state="closed", successes=3, failures=0,
                  rejected_by_reason={"max_in_flight": 37})
