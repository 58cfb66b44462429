# SPDX-License-Identifier: BSD-2-Clause
"""Every way of opening a TCP connection meets the breaker, beside other programs' hooks too."""

import socket

import pytest

from harness import REJECTED, Address, Connection, helper, outcome, scaled, wait_until
from stories import RECOVERS, TRIPS, expect_counts, expect_unharmed, health, times_opened, trip

GET = b"GET / HTTP/1.1\r\nHost: test\r\n\r\n"
TCP_FASTOPEN_CONNECT = 30
FAST_OPEN_FOR_ALL_SOCKETS = 0x403
VIRTUAL_IP = "127.0.0.99"  # as in other_hooks.bpf.c


def get_over(sock, address):
    with sock:
        sock.connect(address)
        return Connection(sock).request()


def blocking(app, server):
    return get_over(app.socket(), server.address)


def non_blocking(app, server):
    return app.get(server)


def ipv4_mapped(app, server):
    return get_over(app.socket(socket.AF_INET6), (f"::ffff:{server.ip}", server.port))


def unspecified_address(app, server):
    return get_over(app.socket(server.family),
                    ("::" if server.family == socket.AF_INET6 else "0.0.0.0", server.port))


def bound_first(app, server):
    sock = app.socket()
    sock.bind(("127.0.0.5", 0))
    return get_over(sock, server.address)


def fast_open_by_sendto(app, server):
    with app.socket() as sock:
        sock.sendto(GET, socket.MSG_FASTOPEN, server.address)
        return Connection(sock).receive()


def fast_open_by_option(app, server):
    sock = app.socket()
    sock.setsockopt(socket.IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1)
    return get_over(sock, server.address)


def mptcp(app, server):
    return get_over(app.socket(protocol=socket.IPPROTO_MPTCP), server.address)


def io_uring(app, server):
    seen = app.run(helper("uring_get"), server.port).stdout.strip()
    return int(seen) if seen.isdigit() else seen


@pytest.mark.parametrize("way, ip", [
    *((way, "127.0.0.1") for way in (
        blocking, non_blocking, ipv4_mapped, unspecified_address, bound_first,
        fast_open_by_sendto, fast_open_by_option, mptcp, io_uring)),
    (unspecified_address, "::1"),
])
def test_each_way_of_connecting_is_counted_rejected_and_let_through_again(lab, app, way, ip):
    lab.local.sysctl("net.ipv4.tcp_fastopen", FAST_OPEN_FOR_ALL_SOCKETS)
    server = lab.http_server(ip=ip)
    daemon = lab.protect(app, **TRIPS, failure_rate="100%")

    assert [outcome(way, app, server) for _ in range(3)] == [200] * 3
    expect_counts(daemon, server, successes=3)

    with lab.refuse(server):
        assert [outcome(way, app, server) for _ in range(5)] == ["ECONNREFUSED"] * 5
    daemon.expect(server, state="open", failures=5)
    syns = lab.count_syns(server)
    assert outcome(way, app, server) == REJECTED
    assert syns.packets == 0

    lab.netbreaker("reset", server)
    assert outcome(way, app, server) == 200
    assert len(daemon.circuits()) == 1


@pytest.mark.parametrize("way", [fast_open_by_sendto, fast_open_by_option])
def test_a_request_inside_the_syn_is_judged_by_its_status(lab, app, way):
    lab.local.sysctl("net.ipv4.tcp_fastopen", FAST_OPEN_FOR_ALL_SOCKETS)
    server = lab.http_server(503)
    daemon = lab.protect(app)

    assert [way(app, server) for _ in range(3)] == [503] * 3

    assert lab.run("nstat", "-asz", "TcpExtTCPFastOpenActive").stdout.split()[2] == "2"
    expect_counts(daemon, server, failures=3)


def test_a_multipath_connection_works_and_is_rejected(lab, app):
    address = lab.local.unused_address()
    listener = lab.outside.socket(protocol=socket.IPPROTO_MPTCP)
    listener.bind(address)
    listener.listen()
    daemon = lab.protect(app, **TRIPS)
    client = app.socket(protocol=socket.IPPROTO_MPTCP)
    client.connect(address)
    peer = lab.enter_context(listener.accept()[0])
    assert lab.run("nstat", "-asz", "MPTcpExtMPCapableSYNACKRX").stdout.split()[2] == "1"

    def converse():
        client.sendall(GET)
        peer.sendall(peer.recv(100))
        return client.recv(100)

    assert converse() == GET
    with lab.refuse(address):
        app.get_many(5, address)
    daemon.expect(address, state="open")

    assert outcome(app.socket(protocol=socket.IPPROTO_MPTCP).connect, address) == REJECTED
    assert converse() == GET


def test_a_socket_that_connects_again_makes_a_new_call(lab, app):
    dead, alive = lab.local.unused_address(), lab.http_server()
    daemon = lab.protect(app, **TRIPS)
    sock = app.socket()

    assert [outcome(sock.connect, dead) for _ in range(5)] == ["ECONNREFUSED"] * 5
    daemon.expect(dead, state="open")
    assert outcome(sock.connect, dead) == REJECTED
    assert get_over(sock, alive.address) == 200

    expect_counts(daemon, dead, failures=5, rejected=1)
    expect_counts(daemon, alive, successes=1)


class OtherHook:
    """Hooks on one cgroup run in the order in which they were attached."""

    def __init__(self, lab, cgroup, name):
        self._lab = lab
        self._attachment = [cgroup.path, "connect4", "pinned", f"/sys/fs/bpf/other/{name}"]
        lab.run("bpftool", "prog", "loadall", helper("other_hooks.bpf.o"), "/sys/fs/bpf/other")
        lab.run("bpftool", "cgroup", "attach", *self._attachment, "multi")

    def detach(self):
        self._lab.run("bpftool", "cgroup", "detach", *self._attachment)


def expect_no_leak(app, daemon, server):
    """The half-open circuit still has its one permit, and no connection is tracked."""
    wait_until(lambda: health(daemon)["tables"]["connections"]["used"] == 0, "slots to be freed")
    daemon.expect(server, state="half-open", permits=1, failures=5, successes=0)
    assert app.get(server) == 200
    assert times_opened(daemon.expect(server, state="closed")) == 1


@pytest.mark.parametrize("order", ["before", "after"])
def test_o8_a_connect_that_another_hook_forbids_is_ignored(lab, order):
    parent, app = lab.cgroup("shop"), lab.cgroup("shop/app")
    server = lab.http_server()
    daemon = lab.protect(parent, **RECOVERS, probes=1)
    trip(app, daemon, server)
    daemon.expect(server, state="half-open")

    # A descendant's hooks run first.
    firewall = OtherHook(lab, app if order == "before" else parent, "forbid")
    assert [app.knock(server) for _ in range(30)] == ["EPERM"] * 30
    firewall.detach()

    expect_no_leak(app, daemon, server)


def test_o8_running_out_of_ports_is_ignored(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **RECOVERS, probes=1)
    trip(app, daemon, server)
    daemon.expect(server, state="half-open")

    lab.local.sysctl("net.ipv4.ip_local_port_range", "30000 30001")
    for _ in range(2):
        lab.outside.connect(server)
    assert [app.knock(server) for _ in range(30)] == ["EADDRNOTAVAIL"] * 30
    lab.local.sysctl("net.ipv4.ip_local_port_range", "30000 40000")

    expect_no_leak(app, daemon, server)


def test_o8_having_no_route_is_ignored(lab, app):
    nowhere = Address("198.18.200.1", 80)
    daemon = lab.protect(app, **TRIPS)

    assert app.get_many(30, nowhere) == ["ENETUNREACH"] * 30

    expect_unharmed(daemon, nowhere)


@pytest.mark.parametrize("order", ["before", "after"])
def test_i8_beside_a_hook_that_rewrites_the_address_counted_is_the_one_rejected(lab, app, order):
    server = lab.http_server()
    virtual = Address(VIRTUAL_IP, server.port)
    if order == "before":
        OtherHook(lab, app, "rewrite")
    daemon = lab.protect(app, **TRIPS)
    if order == "after":
        OtherHook(lab, app, "rewrite")
    pooled = app.keep_alive(virtual, timeout=scaled(3))

    assert app.get_many(5, virtual, "/status/503") == [503] * 5

    daemon.expect(server if order == "before" else virtual, state="open", failures=5)
    assert (app.get(virtual), pooled.request()) == (REJECTED, "ECONNABORTED")
    assert (len(daemon.circuits()), len(server.requests)) == (1, 5)
