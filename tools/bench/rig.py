# SPDX-License-Identifier: BSD-2-Clause
"""What every row uses: contenders, interleaved rounds, and a netbreaker that is held to account."""

import contextlib
import json
import os
import random
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator

from harness import NETBREAKER, Address, cgroups, policy, wait_until, workload

CPUS = sorted(os.sched_getaffinity(0))[:2]
QUICK_DIVISOR = 5
STATUS_AGE_S = 0.2

Cgroup = Any  # the harness has no types
Results = dict[str, list[float]]


@dataclass
class Options:
    programs: Path
    quick: bool
    plots: Path | None
    against: Path | None


@contextlib.contextmanager
def pinned(cpu: int) -> Iterator[None]:
    """Whatever starts meanwhile stays on that CPU."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, f"{command} exited {done.returncode}: {done.stderr}"
    return done.stdout


class Guard:
    """A running netbreaker, and the calls that have been made under it."""

    def __init__(self, pid: int, name: str, binary: Path = NETBREAKER):
        self.pid, self.name, self.binary = pid, name, binary
        self.calls = 0

    def cpu_ns(self) -> int:
        return time.clock_gettime_ns(~self.pid << 3 | 2)  # as clock_getcpuclockid() makes it

    def idle_share(self, seconds: float) -> float:
        """The share of a CPU that it uses while we wait."""
        before_ns = self.cpu_ns()
        time.sleep(seconds)
        return (self.cpu_ns() - before_ns) / (seconds * 1e9)

    def circuits(self) -> list[dict[str, Any]]:
        status = json.loads(output_of(self.binary, "status", "--json"))
        return [circuit for circuit in status["circuits"] if circuit["process"] == self.name]

    def totals(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for circuit in self.circuits():
            totals.update({key: circuit[key] for key in
                           ("successes", "failures", "slow", "ignored", "rejected")})
            totals.update([circuit["state"], *circuit["protocols"]])
            totals.update({f"ignored by {circuit['workload']} as {reason}": count
                           for reason, count in circuit["ignored_by_reason"].items()})
        return totals

    def settled_successes(self) -> int:
        time.sleep(STATUS_AGE_S)
        return self.totals()["successes"]

    def confirm(self, **wanted: int) -> None:
        def shown() -> bool:
            totals = self.totals()
            return all(totals[key] == count for key, count in wanted.items())

        wait_until(shown, lambda: f"status to show {wanted}; it shows {self.totals()}", timeout=5)

    def confirm_healthy(self) -> None:
        self.confirm(successes=self.calls, failures=0, rejected=0, unfollowed=0)


@dataclass
class Contender:
    name: str
    cgroup: Path
    to: Address
    guard: Guard | None = None


# Runs one slice, and returns the calls that it made and its figure.
Measure = Callable[[Contender], tuple[int, float]]


class Rig:
    def __init__(self, lab: Any, options: Options):
        self.lab, self.options = lab, options
        self.slice = options.programs / "slice"
        # Sockets in TIME_WAIT would make each connect search longer for a port than the last.
        lab.local.sysctl("net.ipv4.tcp_max_tw_buckets", 0)
        lab.local.sysctl("net.core.somaxconn", 100_000)

    def rounds(self, count: int) -> int:
        return max(count // QUICK_DIVISOR, 3) if self.options.quick else count

    def daemon(self, content: dict[str, Any], *arguments: object) -> Guard:
        return Guard(self.lab.daemon(content, *arguments).pid, "daemon")

    def direct(self, to: Address, name: str = "direct") -> Contender:
        return Contender(name, self.lab.cgroup("direct").path, to)

    def protect(self, **keys: object) -> tuple[Cgroup, Guard]:
        app = self.lab.cgroup("app")
        return app, self.daemon(policy(workload(app, **keys)))

    def protected(self, to: Address, **keys: object) -> Contender:
        app, guard = self.protect(**keys)
        return Contender("netbreaker", app.path, to, guard)

    def under_run(self, name: str, to: Address, binary: Path = NETBREAKER) -> Contender:
        """A second netbreaker, with programs and tables of its own, and the default policy."""
        process = self.lab.start(binary, "run", "--", "sh", "-c",
                                 "cat /proc/self/cgroup; exec sleep 600")
        process.wait_ready(lambda: "0::/" in process.out)
        cgroup = cgroups.mount_point() / process.out.rpartition("0::/")[2].strip()
        return Contender(name, cgroup, to, Guard(process.pid, f"run-{process.pid}", binary))

    def rivals(self, to: Address) -> list[Contender]:
        against = self.options.against
        return [self.under_run("the other build", to, against)] if against else []

    def work(self, kind: str, calls: int, path: str = "/", spread: int = 1) -> Measure:
        """One of the kinds of work in slice.c."""
        def measure(contender: Contender) -> tuple[int, float]:
            made, figure = output_of(self.slice, contender.cgroup, kind, *contender.to, spread,
                                     calls, path).split()
            return int(made), float(figure)
        return measure

    def execute(self, contender: Contender, *command: object) -> str:
        return output_of(self.slice, contender.cgroup, "exec", *command)

    def interleave(self, contenders: list[Contender], measure: Measure, rounds: int) -> Results:
        """Every round runs each contender once, in a new order, on the first CPU."""
        results: Results = {contender.name: [] for contender in contenders}
        shuffler = random.Random(1)
        with pinned(CPUS[0]):
            for _ in range(self.rounds(rounds)):
                for contender in shuffler.sample(contenders, len(contenders)):
                    calls, figure = measure(contender)
                    results[contender.name].append(figure)
                    if contender.guard:
                        contender.guard.calls += calls
        return results

    def time_calls(self, contenders: list[Contender], measure: Measure, rounds: int) -> Results:
        """As interleave(), for ns per call. Each netbreaker's calls share the CPU time that it
        used meanwhile, less what it would have used idling while the other contenders ran."""
        before = {guard: (guard.cpu_ns(), guard.calls)
                  for contender in contenders if (guard := contender.guard)}
        away_ns = dict.fromkeys(before, 0)

        def clocked(contender: Contender) -> tuple[int, float]:
            began_ns = time.monotonic_ns()
            result = measure(contender)
            for guard in away_ns.keys() - {contender.guard}:
                away_ns[guard] += time.monotonic_ns() - began_ns
            return result

        results = self.interleave(contenders, clocked, rounds)
        time.sleep(STATUS_AGE_S)
        for guard, (cpu_ns, calls) in before.items():
            used_ns = guard.cpu_ns() - cpu_ns - away_ns[guard] * guard.idle_share(0.5)
            share_ns = max(used_ns, 0) / (guard.calls - calls)
            for name in (contender.name for contender in contenders if contender.guard is guard):
                results[name] = [ns + share_ns for ns in results[name]]
        return results


def confirm_healthy(contenders: list[Contender]) -> None:
    for guard in {contender.guard for contender in contenders if contender.guard}:
        guard.confirm_healthy()
