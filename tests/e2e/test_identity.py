# SPDX-License-Identifier: BSD-2-Clause
"""Which calls share a circuit, and what an open circuit leaves alone."""

import re
import socket

import pytest
import yaml

from harness import REJECTED, ROOT, Address, Connection, holds_for, policy, workload
from stories import TRIPS, call_until, duration, expect_counts, trip


@pytest.mark.parametrize("to", ["127.0.0.1", "127.0.0.0/8", "any"])
def test_i1_ipv4_and_ipv4_mapped_addresses_are_one_circuit(lab, app, to):
    server = lab.http_server(503)
    mapped = Address(f"::ffff:{server.ip}", server.port)
    daemon = lab.protect(app, consecutive_failures="off", window="20 calls", open_for="10m",
                         rules=[{"name": "backend", "to": to}])

    assert app.get_many(10, server) + app.get_many(10, mapped) == [503] * 20

    daemon.expect(server, state="open", failures=20, rule="backend")
    assert [app.get(server), app.get(mapped)] == [REJECTED] * 2
    assert len(daemon.circuits()) == 1


def test_i2_one_workload_trips_and_the_other_is_untouched(lab):
    shop, blog, server = lab.cgroup("shop"), lab.cgroup("blog"), lab.http_server()
    daemon = lab.daemon(policy(workload(shop), workload(blog), defaults=TRIPS))

    trip(shop, daemon, server, workload="shop")

    assert [each.get(server) for each in (shop, blog, lab.outside)] == [REJECTED, 200, 200]
    expect_counts(daemon, server, workload="blog", successes=1, rejected=0, state="closed")


@pytest.mark.parametrize("tripped", ["parent", "child"])
def test_i2_a_call_counts_once_under_the_nearest_selected_cgroup(lab, tripped):
    cgroups = {"parent": lab.cgroup("parent"), "child": lab.cgroup("parent/child")}
    other, = cgroups.keys() - {tripped}
    callers = {name: lab.cgroup(f"{cgroup.path.relative_to(lab.root.path)}/below")
               for name, cgroup in cgroups.items()}
    server = lab.http_server()
    daemon = lab.daemon(policy(*map(workload, cgroups.values()), defaults=TRIPS))
    pooled = callers[other].keep_alive(server)

    trip(callers[tripped], daemon, server, workload=tripped)

    assert callers[tripped].get(server) == REJECTED
    assert [callers[other].get(server), pooled.request()] == [200, 200]
    expect_counts(daemon, server, workload=tripped, failures=5, rejected=1)
    expect_counts(daemon, server, workload=other, successes=2, rejected=0)


def test_i2_what_the_nearer_policy_leaves_out_does_not_fall_to_the_parent(lab):
    parent, child = lab.cgroup("parent"), lab.cgroup("parent/child")
    listed, server = lab.http_server(), lab.http_server()
    daemon = lab.daemon(policy(workload(parent), workload(child, rules=[{"to": listed}]),
                               defaults=TRIPS))

    trip(parent, daemon, server)

    assert child.keep_alive(server).request() == 200
    expect_counts(daemon, server, failures=5, rejected=0)


def test_the_longest_prefix_wins_and_then_an_explicit_port(lab, app):
    rules = {"any": "any", "any-port": "any:8001", "net": "127.1.0.0/16",
             "net-port": "127.1.0.0/16:8001", "host": "127.1.0.1", "v6": "[::1]:8002"}
    daemon = lab.protect(app, rules=[{"name": name, "to": to} for name, to in rules.items()])
    expected = {
        Address("127.2.0.1", 8000): "any", Address("127.2.0.1", 8001): "any-port",
        Address("127.1.0.2", 8000): "net", Address("127.1.0.2", 8001): "net-port",
        Address("127.1.0.1", 8001): "host", Address("::1", 8002): "v6",
        Address("::1", 8001): "any-port",
    }

    for address in expected:
        app.knock(address)

    assert {address: daemon.circuit(address)["rule"] for address in expected} == expected


def test_a_destination_that_no_rule_names_has_no_circuit(lab, app):
    listed, unlisted = lab.http_server(), lab.http_server(503)
    daemon = lab.protect(app, **TRIPS, rules=[{"to": listed}])

    holds_for(0.5, lambda: app.get_many(5, unlisted) == [503] * 5)

    assert daemon.circuits(unlisted) == []


def test_loopback_is_a_different_destination_in_each_network_namespace(lab):
    host = lab.host()
    shop, here, there = lab.cgroup("shop"), lab.cgroup("shop/a"), lab.cgroup("shop/b", host)
    server = lab.http_server()
    namesake = lab.http_server(host=host, ip=server.ip, port=server.port)
    daemon = lab.protect(shop, **TRIPS)

    trip(here, daemon, server)

    assert (here.get(server), there.get(namesake)) == (REJECTED, 200)


def test_any_other_address_is_one_destination_from_every_namespace(lab):
    host = lab.host()
    shop, here, there = lab.cgroup("shop"), lab.cgroup("shop/a"), lab.cgroup("shop/b", host)
    server = lab.http_server(ip=host.gateway)

    trip(here, lab.protect(shop, **TRIPS), server)

    assert there.get(server) == REJECTED


def test_i3_an_open_circuit_stops_nothing_but_outbound_tcp_to_its_destination(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **TRIPS)
    trip(app, daemon, server)

    for other in (lab.http_server(), lab.http_server(ip="127.0.0.2", port=server.port),
                  lab.http_server(ip="::1", port=server.port)):
        assert app.get(other) == 200

    sender, receiver = app.socket(kind=socket.SOCK_DGRAM), app.socket(kind=socket.SOCK_DGRAM)
    receiver.bind(server.address)
    sender.connect(server.address)
    sender.send(b"GET / HTTP/1.1\r\n\r\n")
    assert receiver.recv(100) == b"GET / HTTP/1.1\r\n\r\n"

    unix = lab.outside.socket(socket.AF_UNIX)
    unix.bind(str(lab.dir / "socket"))
    unix.listen()
    app.socket(socket.AF_UNIX).connect(unix.getsockname())

    expect_counts(daemon, server, failures=5, rejected=0, state="open")


def test_i3_inbound_connections_work_even_from_the_open_destination(lab, app):
    own_server = lab.nginx(cgroup=app, server="return 503;")
    dead = lab.local.unused_address()
    daemon = lab.protect(app, **TRIPS)
    app.get_many(5, dead)
    daemon.expect(dead, state="open")

    visitor = lab.outside.socket()
    visitor.bind(dead)
    visitor.connect(own_server.address)

    assert [Connection(visitor).request() for _ in range(20)] == [503] * 20
    assert lab.outside.get_many(20, own_server) == [503] * 20
    assert [circuit["destination"] for circuit in daemon.circuits()] == [str(dead)]


def test_i7_the_recipe_for_a_virtual_address_opens_only_when_all_behind_it_fail(lab, app):
    recipe = re.search(r"## A virtual address.*?```yaml(.*?)```",
                       (ROOT / "docs/recipes.md").read_text(), re.DOTALL)[1]
    rule, = yaml.load(recipe, yaml.BaseLoader)["workloads"][0]["rules"]
    virtual = lab.local.unused_address("127.0.0.99")
    servers = [lab.http_server(ip=f"127.0.1.{number}", port=virtual.port) for number in (1, 2, 3)]
    turns = ", ".join(f"{turn}: {server.ip}" for turn, server in enumerate(servers))
    lab.run("nft", "-f", "-", input=f"""
        table ip balancer {{
            chain leaving {{
                type nat hook output priority -100
                ip daddr {virtual.ip} dnat to numgen inc mod 3 map {{ {turns} }}
            }}
        }}
    """)
    daemon = lab.protect(app, window=duration(2), rules=[rule | {"to": virtual}])

    servers[0].stop()
    assert app.get_many(300, virtual).count(200) == 200
    expect_counts(daemon, virtual, successes=200, failures=100, rejected=0, state="closed")

    servers[1].reply = servers[2].reply = 503
    call_until(True, lambda: app.get_many(10, virtual) == [REJECTED] * 10)
    daemon.expect(virtual, state="open")
