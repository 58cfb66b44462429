# SPDX-License-Identifier: BSD-2-Clause
"""Dependencies that hang or vanish: counted while they do, and cut short on request."""

import select
import subprocess
import time
from pathlib import Path

import pytest

from harness import REJECTED, TIMED_OUT, Hangup, Stopwatch, outcome, scaled
from stories import (NEVER_TRIPS, TRIPS, arrivals_until_rejected, call_until, certificate,
                     duration, exchange, expect_counts, https_nginx)

STAYS_OPEN = {"open_for": "10m"}
TURNS = STAYS_OPEN | {"calls": "turns", "slow_call": duration(1)}
PING, PONG = b"PING\r\n", b"+PONG\r\n"


def start_connect(app, to):
    sock = app.socket(to.family)
    sock.setblocking(False)
    sock.connect_ex(to.address)
    return sock


def blocking_connect(app, to):
    with app.socket(to.family) as sock:
        return outcome(sock.connect, to.address)


def polled_connect(app, to):
    return app.knock(to)


@pytest.mark.parametrize("version", ["ip", "ip6"])
def test_o3_dropped_syns_open_the_circuit_while_the_callers_wait(lab, app, version):
    host = lab.host()
    server = lab.http_server(host=host, ip=getattr(host, version))
    daemon = lab.protect(app, **STAYS_OPEN)
    lab.drop(server)

    waiting = [start_connect(app, server) for _ in range(10)]

    daemon.expect(server, state="open", failures_by_reason={"connect_unanswered": 10})
    assert select.select([], waiting, [], 0)[1] == []
    assert app.knock(server) == REJECTED


def test_o3_dropped_syns_open_the_circuit_when_the_callers_give_up(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **STAYS_OPEN)
    lab.drop(server)

    seen = arrivals_until_rejected(lambda: app.knock(server, timeout=1.5))

    assert set(seen) == {TIMED_OUT, REJECTED}
    daemon.expect(server, state="open", failures_by_reason=lambda by: "caller_timeout" in by)


@pytest.mark.parametrize("connect", [blocking_connect, polled_connect])
@pytest.mark.parametrize("version", ["ip", "ip6"])
def test_o3_icmp_errors_are_failures(lab, app, version, connect):
    host = lab.host()
    host.sysctl("net.ipv4.icmp_ratemask", 0)
    host.sysctl("net.ipv6.icmp.ratelimit", 0)
    server = lab.http_server(host=host, ip=getattr(host, version))
    daemon = lab.protect(app, **TRIPS, unreachable_after="1m")
    lab.unreachable(server)

    assert [connect(app, server) for _ in range(5)] == ["EHOSTUNREACH"] * 5

    daemon.expect(server, state="open", failures_by_reason={"unreachable": 5})
    assert connect(app, server) == REJECTED


def test_o4_a_silent_server_opens_the_circuit_when_the_callers_give_up(lab, app):
    server = lab.http_server(Hangup.NEVER)
    daemon = lab.protect(app, **STAYS_OPEN)

    seen = arrivals_until_rejected(lambda: app.get(server, timeout=1.5))

    assert seen.count(TIMED_OUT) >= 10
    daemon.expect(server, state="open", failures_by_reason=lambda by: "caller_timeout" in by)


def test_o4_slow_call_opens_the_circuit_and_cuts_no_call_short(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **STAYS_OPEN, slow_call="1s")
    server.hold()
    waiting = [app.keep_alive(server) for _ in range(10)]

    for connection in waiting:
        connection.send()

    daemon.expect(server, state="open", slow=10, failures=0)
    assert app.get(server) == REJECTED
    server.release()
    assert [connection.receive() for connection in waiting] == [200] * 10


@pytest.mark.parametrize("status, failures", [(200, 0), (503, 1)])
def test_a_slow_call_is_no_success_and_may_still_fail(lab, app, status, failures):
    server = lab.http_server(status)
    daemon = lab.protect(app, slow_call="200ms")
    server.hold()
    connection = app.keep_alive(server)

    connection.send()
    daemon.expect(server, slow=1)
    server.release()

    assert connection.receive() == status
    expect_counts(daemon, server, slow=1, failures=failures)


def test_time_spent_idle_or_downloading_is_not_slow(lab, app):
    def trickle(request):
        request.socket.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\na")
        time.sleep(scaled(1))
        return b"b"

    server = lab.http_server(trickle)
    daemon = lab.protect(app, slow_call=duration(0.5))
    assert app.get(server, "/status/200") == 200
    connection = app.keep_alive(server)

    for _ in range(2):
        time.sleep(scaled(1))
        assert connection.request() == 200

    expect_counts(daemon, server, successes=3)


@pytest.mark.alone
@pytest.mark.parametrize("key", ["slow_call", "unreachable_after"])
def test_a_hang_is_counted_at_its_deadline(lab, app, key):
    server = lab.http_server(Hangup.NEVER)
    lab.protect(app, **STAYS_OPEN, **{key: "700ms"}, min_calls=1)
    if key == "unreachable_after":
        lab.drop(server)
    watch = Stopwatch()

    if key == "slow_call":
        app.keep_alive(server).send()
    else:
        start_connect(app, server)

    call_until(REJECTED, app.knock, server, 0.002, interval=0.002)
    assert 0.7 <= watch.seconds < 0.7 + scaled(0.1)


def ask_redis(app, redis):
    def ask():
        with app.connect(redis, timeout=1.5) as sock:
            return exchange(sock, PING)
    return outcome(ask)


def ask_postgres(app, postgres):
    done = app.run("psql", f"{postgres.url}&connect_timeout=2", "-Atc", "select 1", check=False)
    return REJECTED if "refused" in done.stderr else done.stdout or TIMED_OUT


@pytest.mark.parametrize("kind, ask", [("redis", ask_redis), ("postgres", ask_postgres)])
def test_o10_a_stopped_database_opens_when_new_clients_time_out(lab, app, kind, ask):
    database = getattr(lab, kind)()
    daemon = lab.protect(app, **STAYS_OPEN)
    assert ask(app, database) in (PONG, "1\n")

    database.pause()
    seen = arrivals_until_rejected(lambda: ask(app, database), every=0.2)

    assert set(seen) == {TIMED_OUT, REJECTED}
    daemon.expect(database, state="open", successes=1)


def test_o10_a_stopped_redis_opens_on_a_warm_pool_with_turns(lab, app):
    redis = lab.redis()
    daemon = lab.protect(app, **TURNS)
    pool = [app.connect(redis) for _ in range(10)]
    assert [exchange(sock, PING) for sock in pool] == [PONG] * 10

    redis.pause()
    for sock in pool:
        sock.sendall(PING)

    daemon.expect(redis, state="open", successes=10, slow=10)
    redis.resume()
    assert [sock.recv(100) for sock in pool] == [PONG] * 10


def say(process, line):
    print(line, file=process.stdin, flush=True)


def test_o10_a_stopped_postgresql_opens_on_a_warm_pool_with_turns(lab, app):
    postgres = lab.postgres()
    daemon = lab.protect(app, **TURNS)
    pool = []
    for _ in range(10):
        pool.append(session := app.start("psql", postgres.url, "-At", stdin=subprocess.PIPE))
        say(session, "select 1;")
        session.wait_ready(lambda: session.out == "1\n")

    postgres.pause()
    for session in pool:
        say(session, "select 2;")

    daemon.expect(postgres, state="open", slow=10, failures=0)


def test_o10_a_stopped_https_server_opens_on_a_warm_java_pool_with_turns(lab, app):
    pem = certificate(lab)
    nginx = https_nginx(lab, pem)
    daemon = lab.protect(app, **TURNS)
    java = app.start("java", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
                     Path(__file__).parent / "helpers/WarmPool.java", pem, f"https://{nginx}/",
                     stdin=subprocess.PIPE)
    java.wait_ready(lambda: java.out == "warm\n", timeout=90)
    daemon.expect(nginx, state="closed", failures=0)
    syns = lab.count_syns(nginx)

    nginx.pause()
    say(java, "go")

    daemon.expect(nginx, state="open", slow=lambda count: count >= 10)
    assert syns.packets == 0


def test_o11_a_pool_whose_packets_vanish_opens_the_circuit(lab, app):
    server = lab.http_server(host=lab.host())
    daemon = lab.protect(app, **STAYS_OPEN)
    pool = [app.keep_alive(server) for _ in range(10)]
    assert [connection.request() for connection in pool] == [200] * 10

    lab.drop(server)
    for connection in pool:
        connection.send()

    daemon.expect(server, state="open", failures_by_reason={"unacknowledged": 10})
    assert app.knock(server) == REJECTED


def test_o11_a_database_pool_whose_packets_vanish_opens_the_circuit(lab, app):
    redis = lab.redis(host=lab.host())
    daemon = lab.protect(app, **STAYS_OPEN)
    pool = [app.connect(redis) for _ in range(10)]
    assert [exchange(sock, PING) for sock in pool] == [PONG] * 10

    lab.drop(redis)
    for sock in pool:
        sock.sendall(PING)

    daemon.expect(redis, state="open", failures_by_reason={"unacknowledged": 10})


def test_one_lost_syn_is_no_failure(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, unreachable_after=duration(2))
    lost = lab.drop_matching(f"tcp dport {server.port} numgen inc mod 1000 == 0")

    connection = app.keep_alive(server)
    time.sleep(0.3)  # the handshake has taken a second, and is still no success by itself
    assert connection.request() == 200

    assert lost.packets == 1
    expect_counts(daemon, server, successes=1)


@pytest.mark.parametrize("ip", ["127.0.0.1", "::1"])
def test_connect_timeout_frees_a_blocked_connect(lab, app, ip):
    server = lab.http_server(ip=ip)
    daemon = lab.protect(app, connect_timeout="400ms")
    lab.drop(server)
    watch = Stopwatch()

    assert blocking_connect(app, server) in ("ECONNABORTED", "ETIMEDOUT")

    assert 0.4 <= watch.seconds < 0.4 + scaled(0.5)
    expect_counts(daemon, server, failures=1, failures_by_reason={"connect_timeout": 1})


@pytest.mark.parametrize("where", ["here", "in another network namespace"])
def test_response_timeout_frees_a_blocked_read(lab, where):
    host = lab.local if where == "here" else lab.host()
    app, server = lab.cgroup("app", host), lab.http_server(Hangup.NEVER, host=host)
    daemon = lab.protect(app, response_timeout="400ms")
    connection = app.keep_alive(server)
    connection.socket.setblocking(True)
    watch = Stopwatch()

    assert connection.request() == "ECONNABORTED"

    assert 0.4 <= watch.seconds < 0.4 + scaled(0.5)
    expect_counts(daemon, server, failures=1, failures_by_reason={"response_timeout": 1})


def test_response_timeout_frees_a_later_turn(lab, app):
    redis = lab.redis()
    daemon = lab.protect(app, calls="turns", response_timeout=duration(0.5))
    sock = app.connect(redis)
    assert exchange(sock, PING) == PONG

    redis.pause()

    assert outcome(exchange, sock, PING) == "ECONNABORTED"
    expect_counts(daemon, redis, successes=1, failures=1)


def test_timeouts_spare_connections_that_are_idle(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, connect_timeout=duration(0.5), response_timeout=duration(0.5))
    unused, used = app.keep_alive(server), app.keep_alive(server)
    assert used.request() == 200

    time.sleep(scaled(1.2))

    assert [unused.request(), used.request()] == [200, 200]
    expect_counts(daemon, server, successes=3)


@pytest.mark.parametrize("how", ["observe", "off"])
def test_timeouts_abort_nothing_when_netbreaker_may_not_reject(lab, app, how):
    server = lab.http_server(delay=1)
    lab.protect(app, **NEVER_TRIPS, response_timeout="200ms",
                mode="observe" if how == "observe" else "enforce")
    if how == "off":
        lab.netbreaker("off")

    assert app.get(server) == 200
