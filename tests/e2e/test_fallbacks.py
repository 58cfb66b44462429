# SPDX-License-Identifier: BSD-2-Clause
"""Where rejected connects go: to a standby, or to a sibling."""

import pytest

from harness import REJECTED, Address, policy, scaled, wait_until, workload

TRIPS = {"min_calls": 5, "open_for": "10m"}


def trip(daemon, app, server):
    wait_until(lambda: app.get(server, "/status/503") and daemon.state(server) == "open",
               interval=0)


@pytest.mark.parametrize("ip", ["127.0.0.1", "::1"])
def test_a_standby_takes_rejected_connects_as_degraded_service(lab, app, ip):
    primary, standby = lab.http_server(503, ip=ip), lab.http_server(ip=ip)
    daemon = lab.protect(app, **TRIPS, rules=[{"to": primary, "fallback": standby}])
    assert app.get_many(5, primary) == [503] * 5
    daemon.expect(primary, state="open")

    assert app.get_many(10, primary) == [200] * 10
    assert (primary.connections, len(standby.requests)) == (5, 10)
    daemon.expect(primary, state="open", successes=0, fallbacks=10, degraded=True)
    daemon.expect(standby, state="closed", successes=10, standby=True)


def test_an_ipv6_socket_with_a_mapped_address_reaches_an_ipv4_standby(lab, app):
    primary, standby = lab.http_server(), lab.http_server(201, ip="127.0.0.2")
    daemon = lab.protect(app, **TRIPS, rules=[{"to": primary, "fallback": standby}])
    trip(daemon, app, primary)
    assert app.get(Address(f"::ffff:{primary.ip}", primary.port)) == 201


def test_an_ipv4_socket_is_rejected_when_the_standby_is_ipv6(lab, app):
    primary, standby = lab.http_server(), lab.http_server(ip="::1")
    daemon = lab.protect(app, **TRIPS, rules=[{"to": "any", "fallback": standby}])
    trip(daemon, app, primary)
    assert app.get(primary) == REJECTED
    daemon.expect(primary, rejected=1, fallbacks=0)


def test_a_standby_serves_a_workload_in_another_network_namespace(lab):
    host = lab.host()
    app = lab.cgroup("app", host=host)
    primary, standby = lab.http_server(ip=host.gateway), lab.http_server(201, ip=host.gateway)
    daemon = lab.protect(app, **TRIPS, rules=[{"to": primary, "fallback": standby}])
    trip(daemon, app, primary)
    assert app.run("curl", "-s", "-w%{http_code}", primary.url).stdout == "201"


def test_a_failing_standby_opens_its_own_circuit(lab, app):
    primary, standby = lab.http_server(), lab.http_server(502)
    daemon = lab.protect(app, **TRIPS, rules=[{"to": primary, "fallback": standby}])
    trip(daemon, app, primary)
    assert app.get_many(5, primary) == [502] * 5
    daemon.expect(standby, state="open", failures=5)

    assert app.get_many(3, primary) == [REJECTED] * 3
    assert standby.connections == 5
    daemon.expect(primary, failures=5, fallbacks=5)


def test_two_servers_that_stand_by_for_each_other_make_no_loop(lab, app):
    one, other = lab.http_server(), lab.http_server()
    daemon = lab.protect(app, **TRIPS, rules=[{"to": one, "fallback": other},
                                              {"to": other, "fallback": one}])
    trip(daemon, app, one)
    trip(daemon, app, other)
    assert (app.get(one), app.get(other)) == (REJECTED, REJECTED)


def test_probes_go_to_the_primary_and_old_connections_remain_on_the_standby(lab, app):
    primary, standby = lab.http_server(), lab.http_server(201)
    daemon = lab.protect(app, min_calls=5, probes=2, open_for=f"{scaled(2):g}s",
                         rules=[{"to": primary, "fallback": standby}])
    trip(daemon, app, primary)
    diverted = app.keep_alive(primary)
    assert diverted.request() == 201

    daemon.expect(primary, state="half-open")
    assert [diverted.request() for _ in range(5)] == [201] * 5
    primary.hold()
    probes = [app.keep_alive(primary) for _ in range(2)]
    for probe in probes:
        probe.send()
    assert app.get(primary) == 201
    daemon.expect(primary, state="half-open", successes=0)
    primary.release()
    assert [probe.receive() for probe in probes] == [200] * 2

    daemon.expect(primary, state="closed", successes=2, on_fallback=1, degraded=True)
    assert (app.get(primary), diverted.request()) == (200, 201)
    diverted.close()
    daemon.expect(primary, on_fallback=0, degraded=False)


def test_a_pool_moves_to_the_standby_when_it_reconnects(lab, app):
    primary, standby = lab.http_server(), lab.http_server(201)
    daemon = lab.protect(app, **TRIPS, rules=[{"to": primary, "fallback": standby}])
    pooled = app.keep_alive(primary)
    assert pooled.request() == 200
    trip(daemon, app, primary)
    assert (pooled.request(), app.get(primary)) == ("ECONNABORTED", 201)


def test_what_a_bulkhead_rejects_spills_to_the_standby(lab, app):
    primary, standby = lab.http_server(), lab.http_server(201)
    daemon = lab.protect(app, rules=[{"to": primary, "max_connections": 1, "fallback": standby}])
    with app.connect(primary):
        assert app.get(primary) == 201
    assert app.get(primary) == 200
    daemon.expect(primary, state="closed", fallbacks=1, rejected_by_reason={"max_connections": 1})


def test_a_reload_adds_changes_and_removes_the_fallback_of_an_open_circuit(lab, app):
    primary, first, second = lab.http_server(), lab.http_server(201), lab.http_server(202)
    daemon = lab.protect(app, **TRIPS, rules=[{"name": "api", "to": primary}])
    trip(daemon, app, primary)
    for fallback, seen in ((first, 201), (second, 202), ({"status": 203}, 203),
                           ({"status": 404}, 404), ("off", REJECTED)):
        daemon.reload(policy(workload(app, **TRIPS, rules=[
            {"name": "api", "to": primary, "fallback": fallback}])))
        assert app.get(primary) == seen


@pytest.fixture
def siblings(lab):
    return [lab.http_server(200 + number, ip=f"127.0.1.{number + 1}", port=8080)
            for number in range(3)]


def test_a_client_that_knows_one_address_fails_over_to_its_siblings(lab, app, siblings):
    first, second, third = siblings
    daemon = lab.protect(app, **TRIPS, rules=[{"to": siblings, "fallback": "siblings"}])
    trip(daemon, app, first)
    assert set(app.get_many(20, first)) <= {201, 202}
    daemon.expect(first, successes=0, fallbacks=20, degraded=True)

    trip(daemon, app, second)
    wait_until(lambda: app.get_many(20, first) + app.get_many(20, second) == [202] * 40)
    trip(daemon, app, third)
    assert [app.get(server) for server in siblings] == [REJECTED] * 3


def test_under_a_prefix_siblings_are_addresses_seen_healthy_on_the_same_port(lab, app, siblings):
    first, second, never_called = siblings
    other_service = lab.http_server(404, ip="127.0.1.9", port=9090)
    daemon = lab.protect(app, **TRIPS, rules=[{"to": "127.0.1.0/24", "fallback": "siblings"}])
    assert (app.get(second), app.get(other_service)) == (201, 404)
    trip(daemon, app, first)
    wait_until(lambda: app.get(first) == 201)
    assert app.get_many(20, first) == [201] * 20
    assert (never_called.connections, other_service.connections) == (0, 1)


def test_siblings_on_two_ports_never_take_each_others_calls(lab, app, siblings):
    first, second, _ = siblings
    admin = [lab.http_server(404, ip=server.ip, port=9090) for server in (first, second)]
    daemon = lab.protect(app, **TRIPS, rules=[
        {"to": [first, second, *admin], "fallback": "siblings"}])
    assert [app.get(server) for server in admin] == [404] * 2
    trip(daemon, app, first)
    assert app.get(first) == 201
    trip(daemon, app, second)
    assert [app.get(first), app.get(second)] == [REJECTED] * 2
    assert [server.connections for server in admin] == [1, 1]
