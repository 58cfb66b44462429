# SPDX-License-Identifier: BSD-2-Clause
"""What netbreaker itself takes: CPU, memory, and time to start."""

import re
import time
from pathlib import Path
from typing import Iterator

from harness import NETBREAKER

from . import peers
from .figures import Figure, megabytes, milliseconds, per_second, percent
from .overhead import wrk
from .peers import HTTP1
from .rig import CPUS, Guard, Rig, output_of, pinned

BUSY_RATE = 100_000
IDLE_S = 2


def cpu(rig: Rig) -> Iterator[Figure]:
    """The daemon's share of one CPU"""
    peers.origin(rig, CPUS[1])
    ours = rig.protected(HTTP1)
    guard = ours.guard
    assert guard
    rates, busy = [], []
    for _ in range(rig.rounds(5)):
        before_ns, began_ns = guard.cpu_ns(), time.monotonic_ns()
        with pinned(CPUS[0]):
            calls, rate = wrk(rig, ours, 1)
        guard.calls += calls
        rates.append(rate)
        # A machine that cannot reach the rate is charged as if the cost grew in proportion.
        busy.append((guard.cpu_ns() - before_ns) / (time.monotonic_ns() - began_ns)
                    * max(BUSY_RATE / rate, 1))
    assert guard.settled_successes() >= guard.calls, guard.totals()
    idle = [guard.idle_share(IDLE_S) for _ in range(rig.rounds(5))]
    yield Figure("healthy requests", rates, per_second)
    yield Figure("at 100,000 a second or more", busy, percent, 0.01)
    yield Figure("idle afterwards", idle, percent, 0.0005)


def resident_bytes(guard: Guard) -> int:
    """Includes the pages of shared libraries, and of kernel tables that the daemon has mapped."""
    rollup = Path(f"/proc/{guard.pid}/smaps_rollup").read_text()
    return 1024 * int(re.findall(r"^Rss: +(\d+)", rollup, re.MULTILINE)[0])


def kernel_bytes(guard: Guard) -> int:
    """What the kernel charges for each map and program that the daemon holds."""
    sizes = {}
    for info in Path(f"/proc/{guard.pid}/fdinfo").iterdir():
        if found := re.search(r"memlock:\s+(\d+)\n((?:map|prog)_id:\s+\d+)", info.read_text()):
            sizes[found[2]] = int(found[1])
    assert sizes, "the daemon holds no map"
    return sum(sizes.values())


def memory(rig: Rig) -> Iterator[Figure]:
    """Memory with the default tables, after traffic on 100 circuits"""
    peers.origin(rig)
    ours = rig.protected(HTTP1)
    assert ours.guard
    rig.interleave([ours], rig.work("requests", 1000, spread=100), rounds=10)
    ours.guard.confirm(successes=ours.guard.calls, closed=100)
    yield Figure("resident", [resident_bytes(ours.guard)], megabytes, 6e6)
    yield Figure("in the kernel", [kernel_bytes(ours.guard)], megabytes, 6e6)


def start(rig: Rig) -> Iterator[Figure]:
    """Time of `netbreaker run -- true`, from start to exit"""
    def time_ns(*command: object) -> int:
        began_ns = time.monotonic_ns()
        output_of(rig.slice, rig.lab.outside.path, "exec", *command)
        return time.monotonic_ns() - began_ns

    pairs = [(time_ns("true"), time_ns(NETBREAKER, "run", "--", "true"))
             for _ in range(rig.rounds(30))]
    bare, ours = zip(*pairs)
    yield Figure("`true` alone", bare, milliseconds)
    yield Figure("under netbreaker", ours, milliseconds, 100e6)
