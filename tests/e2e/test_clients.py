# SPDX-License-Identifier: BSD-2-Clause
"""Real, unmodified clients through health, trip, rejection and recovery.

docs/clients.md is these tables in words."""

import collections
import re
import time

import pytest

import real_clients
from harness import wait_until
from real_clients import Session
from stories import RECOVERS, STATUS_AGE_S, TRIPS, expect_counts, times_opened, trip

# Under TRIPS, after five successes.
FAILURES_TO_TRIP = 3

# What the client says, and how many of its attempts we reject during that one call.
Sees = collections.namedtuple("Sees", "words attempts")
HttpClient = collections.namedtuple("HttpClient", "start at_connect pooled_get pooled_post")

HTTP_CLIENTS = {
    "curl": HttpClient(
        real_clients.Curl,
        at_connect=Sees(r"\(7\) Failed to connect to .* Couldn't connect to server", 1),
        pooled_get=Sees(r"\(7\) Recv failure: Software caused connection abort", 2),
        pooled_post=Sees(r"\(7\) Recv failure: Software caused connection abort", 2)),
    "python": HttpClient(
        real_clients.python,
        at_connect=Sees("^ConnectionError: .*NewConnectionError.*Connection refused", 1),
        pooled_get=Sees("^ConnectionError: .*ConnectionAbortedError", 1),
        pooled_post=Sees("^ConnectionError: .*ConnectionAbortedError", 1)),
    "node": HttpClient(
        real_clients.node,
        at_connect=Sees("^TypeError: fetch failed: .*connect ECONNREFUSED", 1),
        pooled_get=Sees("^TypeError: fetch failed: .*ECONNABORTED", 1),
        pooled_post=Sees("^TypeError: fetch failed: .*ECONNABORTED", 1)),
    "java": HttpClient(
        real_clients.java,
        at_connect=Sees("^java.net.ConnectException", 2),
        pooled_get=Sees("^java.net.ConnectException", 2),
        pooled_post=Sees("^java.io.IOException: HTTP/1.1 header parser received no bytes", 1)),
    "go": HttpClient(
        real_clients.go,
        at_connect=Sees("dial tcp .*: connect: connection refused", 1),
        pooled_get=Sees("dial tcp .*: connect: connection refused", 2),
        pooled_post=Sees("software caused connection abort", 1)),
    "nginx": HttpClient(
        real_clients.nginx,
        at_connect=Sees("^502 .*111: Connection refused", 1),
        pooled_get=Sees("^502 .*103: Software caused .*111: Connection refused", 2),
        pooled_post=Sees("^502 .*103: Software caused connection abort", 1)),
}

Database = collections.namedtuple("Database", "serve command query answer at_connect aborted")

DATABASES = {
    "psql": Database(
        serve=lambda lab: lab.postgres(),
        command=lambda server: ["psql", "--no-psqlrc", "--tuples-only", "--no-align", server.url],
        query="select 42;", answer="42",
        at_connect=Sees("connection to server at .* failed: Connection refused", 1),
        aborted=Sees("Software caused connection abort", 1)),
    "redis-cli": Database(
        serve=lambda lab: lab.redis(),
        command=lambda server: ["redis-cli", "-h", server.ip, "-p", server.port],
        query="ping", answer="PONG",
        at_connect=Sees("^Could not connect to Redis at .*: Connection refused", 3),
        aborted=Sees("^Error: Software caused connection abort", 1)),
}


def rows(table):
    return pytest.mark.parametrize("client", table.values(), ids=table.keys())


def patient_nginx(lab):
    """Its Keep-Alive header stops Node from dropping a connection after four idle seconds."""
    return lab.nginx(http="keepalive_timeout 600 600;")


def expect_rejection(lab, server, call, sees):
    """One call fails as the table says, and not a packet of a new connection leaves."""
    time.sleep(STATUS_AGE_S)
    before = lab.circuit(server)["rejected"]
    with lab.count_syns(server) as syns:
        said = call()
        assert syns.packets == 0
    assert re.search(sees.words, said), said
    time.sleep(STATUS_AGE_S)
    assert lab.circuit(server)["rejected"] - before == sees.attempts


def expect_recovery(daemon, server, call, answer):
    wait_until(lambda: call() == answer and daemon.state(server) == "closed", "the recovery")
    assert [call() for _ in range(5)] == [answer] * 5
    assert times_opened(daemon.circuit(server)) >= 1


@rows(HTTP_CLIENTS)
def test_a_healthy_server_has_nothing_held_against_it(lab, app, client):
    server = patient_nginx(lab)
    daemon = lab.protect(app)
    call = client.start(lab, app, server, "GET")

    assert [call() for _ in range(30)] == ["200"] * 30
    app.kill()

    expect_counts(daemon, server, successes=30, rejected=0, unfollowed=0, protocols=["http1"])
    assert len(server.requests) == 30


@pytest.mark.parametrize("method", ["GET", "POST"])
@rows(HTTP_CLIENTS)
def test_an_open_circuit_stops_the_pool_and_then_new_connections(lab, app, client, method):
    server = patient_nginx(lab)
    daemon = lab.protect(app, **TRIPS)
    syns = lab.count_syns(server)
    call = client.start(lab, app, server, method)
    assert [call() for _ in range(5)] == ["200"] * 5

    server.fail()
    assert [call() for _ in range(FAILURES_TO_TRIP)] == ["503"] * FAILURES_TO_TRIP
    daemon.expect(server, state="open")
    assert syns.packets == 1

    pooled = client.pooled_get if method == "GET" else client.pooled_post
    expect_rejection(lab, server, call, pooled)
    expect_rejection(lab, server, call, client.at_connect)
    expect_counts(daemon, server, successes=5, failures=FAILURES_TO_TRIP)
    assert len(server.requests) == 5 + FAILURES_TO_TRIP


@rows(HTTP_CLIENTS)
def test_the_same_process_recovers_when_its_server_does(lab, app, client):
    server = patient_nginx(lab)
    daemon = lab.protect(app, **RECOVERS)
    call = client.start(lab, app, server, "GET")

    server.fail()
    wait_until(lambda: call() != "503", "a rejection", timeout=60)
    daemon.expect(server, rejected=lambda count: count > 0)

    server.heal()
    expect_recovery(daemon, server, call, "200")


@pytest.mark.parametrize("options, attempts", [([], 1), (["--retry-connrefused"], 3)])
def test_curl_retries_a_rejection_only_when_told_to(lab, app, options, attempts):
    server = lab.http_server()
    trip(app, lab.protect(app, **TRIPS), server)

    def call():
        return app.run("curl", "--retry", 2, "--retry-delay", 1, *options, server.url,
                       check=False).stderr
    expect_rejection(lab, server, call, Sees(r"curl: \(7\)", attempts))


@pytest.mark.parametrize("method, sees", [("GET", Sees("Connection refused", 4)),
                                          ("POST", Sees("ConnectionAbortedError", 1))])
def test_python_with_retries_repeats_only_an_idempotent_request(lab, app, method, sees):
    server = lab.http_server()
    daemon = lab.protect(app, **TRIPS)
    call = real_clients.python(lab, app, server, method, 3)
    assert call() == "200"

    trip(app, daemon, server)

    expect_rejection(lab, server, call, sees)
    expect_rejection(lab, server, call, Sees("Connection refused", 4))


def one_shot(cgroup, client, server):
    """Each call is a process, and so a connection."""
    def call():
        done = cgroup.run(*client.command(server), input=client.query + "\n", check=False)
        return (done.stdout + done.stderr).strip()
    return call


def session(cgroup, client, server):
    return Session(cgroup, *client.command(server), prompt=client.query)


def trip_by_refusals(lab, daemon, server, call, client):
    assert [call() for _ in range(5)] == [client.answer] * 5
    with lab.refuse(server):
        wait_until(lambda: "refused" in call() and times_opened(daemon.circuit(server)), "a trip")


@rows(DATABASES)
def test_a_healthy_database_has_nothing_held_against_it(lab, app, client):
    server = client.serve(lab)
    daemon = lab.protect(app)
    calls = [one_shot(app, client, server), session(app, client, server)]

    assert [call() for call in calls * 20] == [client.answer] * 40
    app.kill()

    expect_counts(daemon, server, successes=21, rejected=0)


@rows(DATABASES)
def test_an_open_circuit_stops_new_sessions_and_spares_the_established(lab, app, client):
    server = client.serve(lab)
    daemon = lab.protect(app, **TRIPS)
    call, established = one_shot(app, client, server), session(app, client, server)
    assert established() == client.answer

    trip_by_refusals(lab, daemon, server, call, client)

    expect_rejection(lab, server, call, client.at_connect)
    assert established() == client.answer
    daemon.expect(server, state="open", still_passing=1)


@rows(DATABASES)
def test_pooled_all_stops_an_established_session_too(lab, app, client):
    server = client.serve(lab)
    daemon = lab.protect(app, pooled="all", **TRIPS)
    established = session(app, client, server)
    assert established() == client.answer

    trip_by_refusals(lab, daemon, server, one_shot(app, client, server), client)

    expect_rejection(lab, server, established, client.aborted)
    daemon.expect(server, state="open", still_passing=0)


@rows(DATABASES)
def test_database_clients_recover_when_their_server_does(lab, app, client):
    server = client.serve(lab)
    daemon = lab.protect(app, **RECOVERS)
    call = one_shot(app, client, server)

    trip_by_refusals(lab, daemon, server, call, client)

    expect_recovery(daemon, server, call, client.answer)
