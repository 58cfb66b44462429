# SPDX-License-Identifier: BSD-2-Clause
"""How long each command takes, and how much it delays a trip."""

import subprocess
import time
from statistics import median
from typing import Any, Iterator

from harness import NETBREAKER, Address, policy, workload
from harness.product import POLICY_PATH

from . import peers
from .figures import Figure, milliseconds
from .peers import HTTP1
from .reaction import STAYS_OPEN, addresses, hurry, trips
from .rig import Contender, Guard, Rig

METRICS = Address("127.0.0.1", 9100)
FIRST = Address("127.2.0.1", 90)
SMALL, LARGE = 10, 10_000

COMMANDS: dict[str, list[Any]] = {
    "a scrape": ["curl", "--silent", "--fail", "--noproxy", "*", f"{METRICS.url}/metrics"],
    **{f"`{words}`": [NETBREAKER, *words.split()] for words in (
        "status --json", "reload", "status", f"explain {FIRST}", "events", "suggest",
        f"force closed {FIRST}", f"reset {FIRST}", "off", "on", f"check {POLICY_PATH}")},
}
WITH_TARGET = ("a scrape", "`status --json`", "`reload`")


def time_ns(name: str) -> int:
    began_ns = time.monotonic_ns()
    subprocess.run(COMMANDS[name], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    return time.monotonic_ns() - began_ns


def trip_delays(rig: Rig, app: Any, guard: Guard) -> Iterator[Figure]:
    """Trips circuits while one command runs over and over, and while none does."""
    targets = addresses("127.1.0.1", HTTP1.port)
    spans: dict[str, list[float]] = {name: [] for name in ("none", *WITH_TARGET)}
    repeater = rig.lab.cgroup("repeater")
    for _ in range(rig.rounds(4)):
        spans["none"] += trips(app, targets, 100)
        for name in WITH_TARGET:
            loop = repeater.start("sh", "-c", 'while "$@" >/dev/null; do :; done', "sh",
                                  *COMMANDS[name])
            spans[name] += trips(app, targets, 100)
            assert loop.poll() is None, loop.err
            repeater.kill()
    guard.confirm(open=sum(map(len, spans.values())))
    usual_ns = median(spans["none"])
    yield Figure("a trip with no command running, the worst", spans["none"], milliseconds,
                 quantile=1)
    for name in WITH_TARGET:
        yield Figure(f"delay to a trip by {name}, the worst", [ns - usual_ns for ns in spans[name]],
                     milliseconds, 5e6, quantile=1)


def commands(rig: Rig) -> Iterator[Figure]:
    """Time of each command"""
    hurry(peers.origin(rig).process.pid)
    app = rig.lab.cgroup("app")
    guard = rig.daemon(policy(workload(app, **STAYS_OPEN), limits={"circuits": 2 * LARGE}),
                       "--metrics", METRICS)
    for circuits in (SMALL, LARGE):
        rig.work("connects", 1, spread=circuits)(Contender("app", app.path, FIRST))
        guard.confirm(closed=circuits)
        rounds = [{name: time_ns(name) for name in COMMANDS} for _ in range(rig.rounds(9))]
        for name in COMMANDS:
            yield Figure(f"{name}, {circuits:,} circuits", [each[name] for each in rounds],
                         milliseconds, 100e6 if circuits == LARGE and name in WITH_TARGET else None)
    yield from trip_delays(rig, app, guard)
