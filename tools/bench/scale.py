# SPDX-License-Identifier: BSD-2-Clause
"""Cost per call, time and memory with large tables."""

import time
from dataclasses import replace
from statistics import median
from typing import Iterator

from harness import Address, namespaces, policy, workload
from harness.lab import Lab

from . import commands, peers
from .figures import Figure, Unit, megabytes, microseconds, milliseconds, over, percent, times
from .footprint import kernel_bytes, resident_bytes
from .overhead import ACCEPTOR, added
from .peers import HTTP1
from .reaction import silent_listener
from .rig import Contender, Guard, Rig, confirm_healthy

CGROUPS = 1000
RULES, CIRCUITS, CONNECTIONS = 10, 100, 50  # in each cgroup
LINEAR = 12  # for ten times the size; at 10, noise would fail what is exactly linear
FIRST = "127.1.0.0"
PARKED = Address(FIRST, 91)


def populate(rig: Rig, cgroups: int) -> tuple[Contender, dict[str, tuple[float, Unit]]]:
    """Starts a daemon on so many workloads, and fills each with circuits and calls in flight.
    Returns one of the workloads, and what the daemon needed."""
    silent_listener(rig, PARKED.port, 2 * cgroups * CONNECTIONS)
    homes = [rig.lab.cgroup(f"fleet/app{number}") for number in range(cgroups)]
    rules = [{"to": f"127.1.0.{8 * number}/29"} for number in range(RULES)]
    # Half of the circuits are kept back as the workloads' shares, and idle ones are evicted early
    # as the other half fills.
    room = {"cgroups": 2, "circuits": 3 * CIRCUITS, "connections": 2 * CONNECTIONS,
            "routes": 2 * RULES}
    rig.lab.write_policy(policy(*(workload(home, rules=rules) for home in homes),
                                limits={key: cgroups * each for key, each in room.items()}))
    began_ns = time.monotonic_ns()
    daemon = rig.lab.daemon()
    start_ns = time.monotonic_ns() - began_ns
    guard = Guard(daemon.pid, "daemon")
    for home in homes:
        guard.calls += rig.work("connects", 1, spread=CIRCUITS - CONNECTIONS)(
            Contender("", home.path, Address(FIRST, ACCEPTOR.port)))[0]
        rig.work("hold", CONNECTIONS, spread=CONNECTIONS)(Contender("", home.path, PARKED))
    resident = resident_bytes(guard)
    guard.confirm(closed=cgroups * CIRCUITS, successes=guard.calls)
    (process,) = (each for each in daemon.status()["processes"] if each["pid"] == daemon.pid)
    assert process["tables"]["connections"]["used"] == cgroups * CONNECTIONS, process
    return Contender("large", homes[cgroups // 2].path, HTTP1, guard), {
        "the daemon's share of a CPU": (guard.idle_share(2), percent),
        "start": (start_ns, milliseconds),
        **{name: (median(commands.time_ns(name) for _ in range(3)), milliseconds)
           for name in ("`status --json`", "`reload`")},
        "resident memory": (resident, megabytes),
        "kernel memory": (kernel_bytes(guard), megabytes),
    }


def cost_per_call(rig: Rig, large: Contender) -> Iterator[Figure]:
    """The daemon's CPU time follows the fleet and not these calls, so it is given apart."""
    small = rig.under_run("small", HTTP1)
    for call, work, port in (("request", "requests", HTTP1.port),
                             ("connection", "connects", ACCEPTOR.port)):
        to = Address(FIRST, port)
        contenders = [rig.direct(to), replace(small, to=to), replace(large, to=to)]
        results = rig.interleave(contenders, rig.work(work, 500, spread=CONNECTIONS), rounds=150)
        for size in ("small", "large"):
            yield Figure(f"added to a {call}, {size}", added(results, size), microseconds)
        yield Figure("large against small", over(added(results, "large"), added(results, "small")),
                     times, 1.3)
    confirm_healthy([small, large])


def scale(rig: Rig) -> Iterator[Figure]:
    """1,000 cgroups, 10,000 rules, 100,000 circuits and 50,000 connections"""
    with namespaces.private(), Lab(rig.lab.root.path) as lab:
        _, tenth = populate(Rig(lab, rig.options), CGROUPS // 10)
    peers.origin(rig)
    member, whole = populate(rig, CGROUPS)
    yield from cost_per_call(rig, member)
    for name, (size, unit) in whole.items():
        yield Figure(f"{name}: {unit(tenth[name][0])} at a tenth, {unit(size)} in full",
                     [size / tenth[name][0]], times, LINEAR)
