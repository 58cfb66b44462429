# SPDX-License-Identifier: BSD-2-Clause
"""Connections that were made before the circuit opened."""

import itertools
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import REJECTED, TIMED_OUT, holds_for, outcome, policy, response, wait_until, workload
from stories import (LEASE_S, RECOVERS, TRIPS, at_least, call_until, echo, exchange,
                     expect_counts, health, times_opened, trip)

ABORTED = "ECONNABORTED"


def paths(server):
    return [request.path for request in server.requests]


def post_until_rejected(app, server, connection, numbers):
    """As a pool's worker: reconnects after an error. Returns what each POST's caller saw."""
    seen = {}
    while connection != REJECTED:
        path = f"/{next(numbers)}"
        seen[path] = connection.request(path, "POST", b"pay")
        if not isinstance(seen[path], int):
            connection = outcome(app.keep_alive, server)
    return seen


@pytest.mark.parametrize("place", ["127.0.0.1", "::1", "own namespace", "own loopback"])
def test_p1_p4_a_busy_pool_stops_and_no_post_is_both_failed_and_delivered(lab, place):
    host = lab.host() if place.startswith("own") else lab.local
    app = lab.cgroup("app", host)
    if place == "own namespace":
        server = lab.http_server(503, ip=host.gateway)
    else:
        server = lab.http_server(503, host=host, ip="::1" if place == "::1" else "127.0.0.1")
    daemon = lab.protect(app, open_for="10m")
    pool, numbers = [app.keep_alive(server) for _ in range(10)], itertools.count()

    with ThreadPoolExecutor(10) as workers:
        parts = workers.map(lambda each: post_until_rejected(app, server, each, numbers), pool)
        seen = {path: result for part in parts for path, result in part.items()}

    assert set(seen.values()) == {503, ABORTED}
    answered = sorted(path for path, result in seen.items() if result == 503)
    holds_for(0.7, lambda: sorted(paths(server)) == answered)
    daemon.expect(server, state="open", rejected=20, still_passing=0)


def test_p2_a_download_under_way_arrives_whole(lab, app):
    content, opened = os.urandom(16 << 20), threading.Event()
    lab.callback(opened.set)

    def pause_halfway(request):
        whole = response(200, content)
        request.socket.sendall(whole[:100000])
        opened.wait()
        return whole[100000:]

    server = lab.http_server(pause_halfway)
    daemon = lab.protect(app, **TRIPS)
    download = app.keep_alive(server)
    download.send()
    daemon.expect(server, successes=1)

    trip(app, daemon, server)
    opened.set()

    assert download.receive() == 200 and download.body == content
    assert download.request() == ABORTED


def test_an_upload_under_way_arrives_whole(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **TRIPS)
    rest = b"GET /inside HTTP/1.1\r\n\r\n" * 100000
    upload = app.keep_alive(server)
    upload.send(method="PUT", headers={"Content-Length": len(rest)})
    wait_until(lambda: server.requests)

    trip(app, daemon, server)
    upload.socket.sendall(rest)

    assert upload.receive() == 200
    assert server.requests[0].body == rest


def test_a_request_behind_an_unanswered_one_passes(lab, app):
    opened = threading.Event()
    lab.callback(opened.set)
    server = lab.http_server(lambda request: opened.wait() and 200)
    daemon = lab.protect(app, **TRIPS)
    pipeline = app.keep_alive(server)
    pipeline.send("/first")

    trip(app, daemon, server)
    daemon.expect(server, still_passing=1)
    pipeline.send("/second")
    opened.set()

    with pipeline.socket.makefile("rb") as stream:
        assert stream.read(2 * len(response(200))) == 2 * response(200)


def test_the_first_request_on_a_connection_made_in_advance_is_stopped(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **TRIPS)
    spare = app.keep_alive(server)

    trip(app, daemon, server)

    assert spare.request("/late") == ABORTED
    assert "/late" not in paths(server)


def test_the_server_learns_that_a_stopped_connection_is_gone(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **TRIPS)
    pooled = app.keep_alive(server)
    assert pooled.request() == 200
    trip(app, daemon, server)

    assert pooled.request() == ABORTED

    wait_until(lambda: server.requests[0].socket.fileno() == -1, "the server to close its end")


@pytest.mark.parametrize("ip", ["127.0.0.1", "::1"])
def test_p3_a_pool_older_than_the_daemon_is_covered_from_its_next_request(lab, app, ip):
    server = lab.http_server(ip=ip)
    used, idle = app.keep_alive(server), app.keep_alive(server)
    assert [used.request(), idle.request()] == [200, 200]
    daemon = lab.protect(app, **TRIPS)

    assert [used.request("/status/503") for _ in range(5)] == [503] * 5
    daemon.expect(server, state="open", failures=5)

    assert [used.request("/late"), idle.request("/late")] == [ABORTED] * 2
    assert "/late" not in paths(server)


def test_p3_an_inbound_connection_older_than_the_daemon_is_no_call(lab, app):
    listener = app.socket()
    listener.bind(address := lab.local.unused_address())
    listener.listen()
    visitor = lab.outside.connect(address)
    inbound = lab.enter_context(listener.accept()[0])
    daemon = lab.protect(app, **TRIPS)

    # As a reverse tunnel does, it sends requests over a connection that it accepted.
    for _ in range(10):
        inbound.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert visitor.recv(100) == b"GET / HTTP/1.1\r\n\r\n"
        visitor.sendall(response(503))
        assert inbound.recv(100) == response(503)

    holds_for(0.3, lambda: daemon.circuits() == [])


def test_p5_an_open_transaction_commits_and_shows_as_still_passing(lab, app):
    postgres = lab.postgres()
    daemon = lab.protect(app, **TRIPS)
    session = app.start("psql", postgres.url, "-At", stdin=subprocess.PIPE)
    print("begin; create table paid as select 42;", file=session.stdin, flush=True)
    session.wait_ready(lambda: "SELECT 1" in session.out)

    with lab.refuse(postgres):
        app.get_many(5, postgres)
    daemon.expect(postgres, state="open", still_passing=1)

    assert "COMMIT" in session.finish(check=True, input="commit;\n").stdout
    assert lab.run("psql", postgres.url, "-Atc", "table paid").stdout == "42\n"
    daemon.expect(postgres, state="open", still_passing=0)


def test_p6_pooled_requests_serve_as_probes(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **RECOVERS, probes=3)
    pool = [app.keep_alive(server) for _ in range(4)]
    trip(app, daemon, server)
    daemon.expect(server, state="half-open")
    server.hold()

    for probe in pool[:3]:
        probe.send()
    assert pool[3].request("/surplus") == ABORTED
    server.release()

    assert [probe.receive() for probe in pool[:3]] == [200] * 3
    assert times_opened(daemon.expect(server, state="closed")) == 1
    assert "/surplus" not in paths(server)


def hold_a_post(lab, app, server):
    """Returns a connection whose POST is held, with the daemon too hung to abort it."""
    daemon = lab.protect(app, **TRIPS)
    pooled = app.keep_alive(server)
    assert pooled.request() == 200
    trip(app, daemon, server)
    daemon.pause()
    pooled.send("/held", "POST", b"pay")
    return pooled


@pytest.mark.parametrize("then", ["lease lapses", "off", "cleanup"])
def test_p7_a_held_post_whose_caller_has_closed_never_arrives(lab, app, then):
    server = lab.http_server()
    pooled = hold_a_post(lab, app, server)
    pooled.socket.settimeout(0.3)
    assert pooled.receive() == TIMED_OUT
    pooled.close()

    if then != "lease lapses":
        lab.netbreaker(then)
    call_until(200, app.get, server, interval=0.1)

    # TCP tries again at doubling intervals, so its next try is at most this far off.
    holds_for(LEASE_S if then == "lease lapses" else 3, lambda: "/held" not in paths(server))


def test_a_held_post_goes_out_once_the_lease_lapses_if_its_caller_still_waits(lab, app):
    server = lab.http_server()
    pooled = hold_a_post(lab, app, server)
    time.sleep(0.5)
    assert "/held" not in paths(server)

    assert pooled.receive() == 200

    assert paths(server).count("/held") == 1


def test_a_held_post_that_goes_out_after_all_is_not_counted_as_rejected(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **TRIPS)
    pooled = app.keep_alive(server)
    assert pooled.request() == 200
    rejected = trip(app, daemon, server)["rejected"]
    daemon.pause()

    assert pooled.request("/held", "POST", b"pay") == 200
    pooled.close()
    daemon.resume()

    daemon.wait_ready().expect(server, rejected=rejected, ignored=at_least(1))


def test_off_fails_a_held_post_at_once(lab, app):
    server = lab.http_server()
    pooled = hold_a_post(lab, app, server)

    lab.netbreaker("off")

    assert pooled.receive() == (200 if "/held" in paths(server) else ABORTED)
    assert app.get(server) == 200


def test_pooled_off_leaves_established_connections_alone(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **TRIPS, pooled="off")
    pooled = app.keep_alive(server)
    assert pooled.request() == 200

    trip(app, daemon, server)

    assert (pooled.request(), app.get(server)) == (200, REJECTED)
    daemon.expect(server, still_passing=at_least(1))


@pytest.mark.parametrize("pooled, seen", [("http", b"late\n"), ("all", ABORTED)])
def test_only_pooled_all_stops_the_next_turn_of_another_protocol(lab, app, pooled, seen):
    server = lab.tcp_server(echo)
    daemon = lab.protect(app, **TRIPS, pooled=pooled)
    sock = app.connect(server)
    assert exchange(sock) == b"ping\n"

    with lab.refuse(server):
        app.get_many(4, server)
    expect_counts(daemon, server, successes=1, failures=4, state="open")

    assert outcome(exchange, sock, b"late\n") == seen


def test_a_request_that_cannot_be_aborted_goes_out(lab):
    """No process leads to its network namespace, and each of its two writes is reported."""
    app = lab.cgroup("app", host=lab.host())
    server = lab.http_server(host=app.host)
    daemon = lab.protect(app, **TRIPS)
    with app.connect(server).dup() as sock:
        trip(app, daemon, server)
        app.kill()

        daemon.pause()
        sock.sendall(b"POST / HTTP/1.1\r\nContent-Length: 4\r\n\r\n")
        sock.sendall(b"body")
        daemon.resume()

        assert sock.recv(12) == b"HTTP/1.1 200"
    assert health(daemon)["faults"]["cannot_abort"] == 1


def test_a_kernel_that_cannot_abort_holds_nothing_and_says_so(lab, app):
    """The daemon's first sendto() is its trial of SOCK_DESTROY."""
    server = lab.http_server()
    without_abort = ("strace", "-D", "-o", "/dev/null", "-e", "trace=sendto", "-e",
                     "inject=sendto:error=EOPNOTSUPP:when=1", "-E", "ASAN_OPTIONS=detect_leaks=0")
    daemon = lab.daemon(policy(workload(app, **TRIPS)), prefix=without_abort)
    pooled = app.keep_alive(server)
    assert pooled.request() == 200
    server.reply = 503
    wait_until(lambda: app.get(server) == REJECTED)

    assert pooled.request() == 503
    daemon.expect(server, state="open", still_passing=1)
    assert "abort" in lab.netbreaker("status").stdout
