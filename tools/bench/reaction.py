# SPDX-License-Identifier: BSD-2-Clause
"""How fast netbreaker says no: rejections, trips and the deadlines of hung calls."""

import contextlib
import ipaddress
import itertools
import os
import socket
import time
from typing import Iterator

from harness import Address, Connection

from . import peers
from .figures import Figure, fraction, microseconds, milliseconds, over
from .peers import HTTP1
from .rig import Cgroup, Contender, Guard, Rig

MIN_CALLS = 20  # the default
STAYS_OPEN = {"open_for": "10m"}
FAIL = b"GET /fail HTTP/1.1\r\nHost: bench\r\n\r\n"
PATIENCE_NS = 2 * 10**9

SILENT, DEAF, CROWDED = (Address("127.0.0.1", port) for port in (91, 92, 93))
CROWD, HOLDERS = 50_000, 5
DEADLINE_NS, CROWD_DEADLINE_NS = 100 * 10**6, 8 * 10**9


def addresses(first: str, port: int) -> Iterator[Address]:
    start = ipaddress.ip_address(first)
    return (Address(str(start + step), port) for step in itertools.count())


def silent_listener(rig: Rig, port: int, backlog: int) -> None:
    """It never accepts. The kernel acknowledges requests, and drops SYNs once the queue is full."""
    listener = rig.lab.outside.socket()
    listener.bind(("0.0.0.0", port))
    listener.listen(backlog)


def hurry(pid: int = 0) -> None:
    """The client and the server must not wait for a CPU, or their wait would count as ours."""
    os.sched_setscheduler(pid, os.SCHED_FIFO, os.sched_param(1))


def first_rejection_ns(to: Address, pause_s: float = 50e-6) -> int:
    """Knocks, without waiting for an answer, until a connect to a listening port is refused."""
    give_up_ns = time.monotonic_ns() + PATIENCE_NS
    while time.monotonic_ns() < give_up_ns:
        with socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as sock:
            try:
                with contextlib.suppress(BlockingIOError):
                    sock.connect(to)
            except ConnectionRefusedError:
                return time.monotonic_ns()
        time.sleep(pause_s)
    raise AssertionError(f"the circuit to {to} did not open")


def trip_ns(to: Address, earlier_calls: int = 0) -> int:
    """Opens a new circuit. The time starts before the deciding request is even sent."""
    with socket.create_connection(to) as sock:
        for left in range(MIN_CALLS - earlier_calls, 0, -1):
            if left == 1:
                time.sleep(0.002)  # the deciding failure must find the daemon asleep
            sent_ns = time.monotonic_ns()
            sock.sendall(FAIL)
            assert sock.recv(4096).startswith(b"HTTP/1.1 503")
        return first_rejection_ns(to) - sent_ns


def trips(app: Cgroup, targets: Iterator[Address], count: int) -> list[float]:
    chosen = list(itertools.islice(targets, count))

    def run() -> list[int]:
        hurry()
        return [trip_ns(to) for to in chosen]
    return list(app.fork(run).result())


def reject(rig: Rig) -> Iterator[Figure]:
    """Time of a `connect()` that fails"""
    peers.origin(rig)
    app, guard = rig.protect(**STAYS_OPEN)
    app.fork(trip_ns, HTTP1).result()
    contenders = [rig.direct(rig.lab.local.unused_address()),
                  Contender("netbreaker", app.path, HTTP1, guard)]
    results = rig.time_calls(contenders, rig.work("refusals", 1000), rounds=100)
    guard.confirm(rejected=guard.calls + 1, open=1)
    yield Figure("refused by a loopback RST", results["direct"], microseconds)
    yield Figure("rejected by netbreaker", results["netbreaker"], microseconds)
    yield Figure("rejected against refused", over(results["netbreaker"], results["direct"]),
                 fraction, 1 / 8)


def pooled(rig: Rig) -> Iterator[Figure]:
    """Time for a request on a pooled connection to fail while the circuit is open"""
    peers.origin(rig)
    app, guard = rig.protect(**STAYS_OPEN)
    count = rig.rounds(500)

    def run() -> list[int]:
        spans = []
        for to in itertools.islice(addresses("127.1.0.1", HTTP1.port), count):
            with Connection(socket.create_connection(to, timeout=2)) as connection:
                assert connection.request() == 200
                trip_ns(to, earlier_calls=1)
                time.sleep(0.002)
                sent_ns = time.monotonic_ns()
                seen = connection.request()
                spans.append(time.monotonic_ns() - sent_ns)
                assert seen == "ECONNABORTED", seen
        return spans

    spans = app.fork(run).result()
    guard.confirm(open=count, rejected=2 * count)
    yield Figure("median", spans, microseconds, 1e6)
    yield Figure("99th percentile", spans, microseconds, quantile=0.99)


def trip(rig: Rig) -> Iterator[Figure]:
    """Time from the deciding failure to the first rejection"""
    hurry(peers.origin(rig).process.pid)
    app, guard = rig.protect(**STAYS_OPEN)
    spans = trips(app, addresses("127.1.0.1", HTTP1.port), rig.rounds(1500))
    guard.confirm(open=len(spans), failures=MIN_CALLS * len(spans), rejected=len(spans))
    yield Figure("median", spans, microseconds)
    yield Figure("99th percentile", spans, microseconds, 0.5e6, quantile=0.99)


def lateness_ns(to: Address, deadline_ns: int) -> int:
    time.sleep(max(deadline_ns - time.monotonic_ns(), 0) / 1e9)
    return first_rejection_ns(to, pause_s=0.0005) - deadline_ns


def canaries(port: int, until_ns: int) -> list[int]:
    """Hangs one call after another, each on a circuit that a single bad call opens."""
    spans = []
    for to in addresses("127.1.0.1", port):
        if time.monotonic_ns() > until_ns:
            break
        with socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as sock:
            began_ns = time.monotonic_ns()
            sock.connect_ex(to)
            if port == SILENT.port:
                sock.sendall(FAIL)
            spans.append(lateness_ns(to, began_ns + DEADLINE_NS))
    return spans


def protect_hangs(rig: Rig) -> tuple[Cgroup, Guard]:
    deadline = f"{DEADLINE_NS // 10**6}ms"
    return rig.protect(**STAYS_OPEN, consecutive_failures="off", rules=[
        {"to": f"any:{SILENT.port}", "min_calls": 1, "slow_call": deadline},
        {"to": f"any:{DEAF.port}", "min_calls": 1, "unreachable_after": deadline},
        {"to": CROWDED, "min_calls": CROWD, "slow_call": f"{CROWD_DEADLINE_NS // 10**9}s"}])


def hangs(rig: Rig) -> Iterator[Figure]:
    """Time from a hung call's deadline to the first rejection, with 50,000 calls in flight"""
    for to, backlog in ((SILENT, CROWD), (DEAF, 0), (CROWDED, 2 * CROWD)):
        silent_listener(rig, to.port, backlog)
    rig.lab.outside.connect(DEAF)
    app, guard = protect_hangs(rig)
    hold = rig.work("hold", CROWD // HOLDERS)
    for _ in range(HOLDERS):
        _, last_sent_ns = hold(Contender("crowd", app.path, CROWDED))
    crowd_due_ns = int(last_sent_ns) + CROWD_DEADLINE_NS
    slow, unanswered = (app.fork(canaries, to.port, crowd_due_ns) for to in (SILENT, DEAF))
    crowd_late_ns = app.fork(lateness_ns, CROWDED, crowd_due_ns).result()
    guard.confirm(slow=CROWD + len(slow.result()), failures=len(unanswered.result()))
    yield Figure("`slow_call`, the worst", slow.result(), milliseconds, 50e6, quantile=1)
    yield Figure("`unreachable_after`, the worst", unanswered.result(), milliseconds, 50e6,
                 quantile=1)
    yield Figure("the last of the 50,000 themselves", [crowd_late_ns], milliseconds, 50e6)
