# SPDX-License-Identifier: BSD-2-Clause
"""What healthy plain traffic pays."""

import re
from statistics import median
from typing import Callable, Iterator

from harness import Address

from . import peers
from .figures import (Figure, Unit, fraction, microseconds, milliseconds, minus, over, per_second,
                      percent, times)
from .peers import HTTP1
from .rig import CPUS, Contender, Results, Rig, confirm_healthy, pinned

PLACES = {"on the caller's CPU": CPUS[0], "on another CPU": CPUS[1]}
ACCEPTOR = Address("127.0.0.1", 90)
WRK_CONNECTIONS = 64


def added(results: Results, name: str) -> list[float]:
    return minus(results[name], results["direct"])


def additions(results: Results, unit: Unit = microseconds) -> Iterator[Figure]:
    yield Figure("direct", results["direct"], unit)
    for name in list(results)[1:]:
        yield Figure(f"added by {name}", added(results, name), unit)


def slowdowns(results: Results, at_most: float, unit: Unit = microseconds) -> Iterator[Figure]:
    yield from additions(results, unit)
    for name in list(results)[1:]:
        yield Figure(f"{name}, share of direct", over(added(results, name), results["direct"]),
                     percent, at_most if name == "netbreaker" else None)


def in_each_place(start: Callable[[str], Contender], name: str) -> Iterator[Contender]:
    """Beside its caller a proxy costs the least; elsewhere it also costs wake-ups."""
    for place, cpu in PLACES.items():
        with pinned(cpu):
            proxy = start(f"{name} {place}")
        yield proxy


def against_proxies(results: Results, name: str, at_most: float | None) -> Iterator[Figure]:
    for place in PLACES:
        faster = min((added(results, proxy) for proxy in results if proxy.endswith(place)),
                     key=median)
        yield Figure(f"{name} against the faster proxy {place}",
                     over(added(results, name), faster), fraction, at_most)


def hooked(rig: Rig, to: Address) -> list[Contender]:
    return [rig.direct(to), peers.empty_hooks(rig, to), rig.protected(to), *rig.rivals(to)]


def keepalive(rig: Rig) -> Iterator[Figure]:
    """Time of a keep-alive HTTP/1 request"""
    peers.origin(rig)
    contenders = [*hooked(rig, HTTP1),
                  *in_each_place(lambda name: peers.haproxy(rig, name, HTTP1), "HAProxy"),
                  *in_each_place(lambda name: peers.nginx(rig, name), "nginx")]
    results = rig.time_calls(contenders, rig.work("requests", 400), rounds=250)
    confirm_healthy(contenders)
    peers.confirm_keep_alive(rig)
    yield from additions(results)
    yield from against_proxies(results, "empty hooks", None)
    yield from against_proxies(results, "netbreaker", 1 / 50)


def wrk(rig: Rig, contender: Contender, seconds: float) -> tuple[int, float]:
    """wrk takes only whole seconds, but reports what it has done when interrupted."""
    report = rig.execute(contender, "timeout", "--preserve-status", "--signal=INT", seconds, "wrk",
                         "-t1", f"-c{WRK_CONNECTIONS}", "-d60", contender.to.url)
    found = re.search(r"(\d+) requests in.*Requests/sec: +([\d.]+)", report, re.DOTALL)
    assert found and "Non-2xx" not in report and "Socket errors" not in report, report
    return int(found[1]), float(found[2])


def throughput(rig: Rig) -> Iterator[Figure]:
    """Throughput with 64 connections"""
    peers.origin(rig, CPUS[1])
    ours = rig.protected(HTTP1)
    contenders = [rig.direct(HTTP1), ours, peers.haproxy(rig, "HAProxy", HTTP1),
                  peers.nginx(rig, "nginx")]
    results = rig.interleave(contenders, lambda contender: wrk(rig, contender, 0.18), rounds=40)
    assert ours.guard
    # Answers that were under way when wrk stopped are missing from its count.
    unread = len(results["netbreaker"]) * (WRK_CONNECTIONS + 1)
    ours.guard.confirm(failures=0, rejected=0)
    assert 0 <= ours.guard.settled_successes() - ours.guard.calls <= unread, ours.guard.totals()
    peers.confirm_keep_alive(rig)
    for name, rates in results.items():
        yield Figure(name, rates, per_second)
    kept = [1 + change for change in over(added(results, "netbreaker"), results["direct"])]
    yield Figure("netbreaker, share of direct", kept, percent, at_least=0.97)
    faster = max(results["HAProxy"], results["nginx"], key=median)
    yield Figure("netbreaker against the faster proxy", over(results["netbreaker"], faster), times,
                 at_least=2)


def connect(rig: Rig) -> Iterator[Figure]:
    """Time to connect, accept and close"""
    contenders = hooked(rig, ACCEPTOR)
    results = rig.time_calls(contenders, rig.work("connects", 400), rounds=200)
    confirm_healthy(contenders)
    yield from slowdowns(results, 0.05)


def bulk(rig: Rig) -> Iterator[Figure]:
    """Bulk transfer: time of a 32 MB response"""
    peers.origin(rig)
    contenders = hooked(rig, HTTP1)
    results = rig.time_calls(contenders, rig.work("requests", 2, "/32MB"), rounds=100)
    confirm_healthy(contenders)
    yield from slowdowns(results, 0.03, milliseconds)


def inbound(rig: Rig) -> Iterator[Figure]:
    """Time of a request to a server in a selected workload"""
    app, guard = rig.protect()
    peers.empty_hooks(rig, HTTP1)
    # One nginx serves all three, on listeners that were made in three cgroups.
    homes = {"direct": rig.lab.outside, "empty hooks": rig.lab.cgroup("empty"), "netbreaker": app}
    contenders = [rig.direct(rig.lab.local.unused_address(), name) for name in homes]
    server = peers.origin(rig, more="".join(f"listen {each.to};" for each in contenders))
    server.stop()
    config = server.directory / "nginx.conf"  # only a master process can inherit listeners
    config.write_text(config.read_text().replace("master_process off;", ""))
    fds = []
    for contender in contenders:
        listener = homes[contender.name].socket()
        listener.bind(contender.to)
        listener.listen()
        fds.append(listener.fileno())
    with pinned(CPUS[0]):
        server.start(*server.process.command, pass_fds=fds,
                     env={"NGINX": "".join(f"{fd};" for fd in fds)})
    contenders[-1].guard = guard
    results = rig.time_calls(contenders, rig.work("requests", 400), rounds=300)
    assert app.get(HTTP1) == 200
    guard.confirm(successes=1, closed=1)  # it is attached, and saw only that outbound call
    yield from slowdowns(results, 0.02)


def unselected(rig: Rig) -> Iterator[Figure]:
    """Time of a request outside the selected cgroups, while netbreaker comes and goes"""
    peers.origin(rig)
    work = rig.work("requests", 400)

    def measure(contender: Contender) -> tuple[int, float]:
        if running := contender.name == "netbreaker":
            process = rig.lab.start_netbreaker("run", "--", "sh", "-c", "echo; exec sleep 60")
            process.wait_ready(lambda: process.out)
        ns = median(work(contender)[1] for _ in range(7))
        if running:
            process.terminate()
            process.finish()
        return 0, ns

    results = rig.interleave([rig.direct(HTTP1), rig.direct(HTTP1, "netbreaker")], measure, 40)
    yield Figure("direct", results["direct"], microseconds)
    yield Figure("added by netbreaker", added(results, "netbreaker"), microseconds,
                 unmeasurable=True)
