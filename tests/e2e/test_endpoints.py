# SPDX-License-Identifier: BSD-2-Clause
"""Rules with several addresses: `per: rule` and max_open_endpoints."""

from harness import REJECTED, wait_until

TRIPS = {"min_calls": 6, "open_for": "10m"}


def replicas(lab, count, reply):
    return [lab.http_server(reply, ip=f"127.0.1.{number + 1}", port=8080)
            for number in range(count)]


def test_per_rule_gives_all_addresses_one_circuit(lab, app):
    *failing, unused = replicas(lab, 4, 503)
    elsewhere = lab.http_server()
    daemon = lab.protect(app, **TRIPS, rules=[
        {"name": "replicas", "to": "127.0.1.0/24:8080", "per": "rule"}, {"to": "any"}])
    assert [app.get(server) for server in failing * 2] == [503] * 6

    daemon.expect(rule="replicas", state="open", failures=6)
    assert [app.get(server) for server in (*failing, unused)] == [REJECTED] * 4
    assert unused.connections == 0 and app.get(elsewhere) == 200
    assert len(daemon.circuits(rule="replicas")) == 1


def test_per_rule_shares_a_bulkhead_among_the_addresses(lab, app):
    servers = replicas(lab, 3, 200)
    lab.protect(app, rules=[{"to": "127.0.1.0/24", "per": "rule", "max_connections": 2}])
    first, _ = app.connect(servers[0]), app.connect(servers[1])
    assert app.get(servers[2]) == REJECTED
    first.close()
    assert app.get(servers[2]) == 200


def test_per_rule_stops_pooled_connections_to_every_address(lab, app):
    failing, healthy = replicas(lab, 2, 200)
    daemon = lab.protect(app, **TRIPS, rules=[{"to": "127.0.1.0/24", "per": "rule"}])
    pooled = app.keep_alive(healthy)
    assert pooled.request() == 200
    app.get_many(5, failing, "/status/503")
    daemon.expect(state="open")
    assert pooled.request() == "ECONNABORTED"
    assert len(healthy.requests) == 1


def test_max_open_endpoints_keeps_the_rest_closed_and_says_so(lab, app):
    servers = replicas(lab, 4, 200)
    daemon = lab.protect(app, **TRIPS, rules=[{"to": "127.0.1.0/24", "max_open_endpoints": "50%"}])
    assert [app.get(server) for server in servers] == [200] * 4
    for server in servers:
        server.reply = 503

    for server in servers[:2]:
        app.get_many(5, server)
        daemon.expect(server, state="open", capped=False)
    for server in servers[2:]:
        assert app.get_many(30, server) == [503] * 30
        daemon.expect(server, state="closed", capped=True)
    assert "max_open_endpoints" in lab.netbreaker("status").stdout

    lab.netbreaker("reset", servers[0])
    wait_until(lambda: REJECTED in [app.get(server) for server in servers[2:]])
    assert len(daemon.circuits(state="open")) == 2


def test_resetting_an_address_closes_the_circuit_that_it_shares(lab, app):
    first, second = replicas(lab, 2, 503)
    daemon = lab.protect(app, **TRIPS, rules=[{"to": "127.0.1.0/24", "per": "rule"}])
    app.get_many(6, first)
    daemon.expect(state="open")

    lab.netbreaker("force", "closed", second)
    lab.netbreaker("reset", second)
    assert app.get(second) == REJECTED, "lifting one address's override spares the rule's circuit"
    lab.netbreaker("reset", second)
    assert [app.get(first), app.get(second)] == [503] * 2
