# SPDX-License-Identifier: BSD-2-Clause
"""Runs a soak in namespaces and cgroups of its own."""

import argparse
import os
import resource
import signal
import sys
from typing import Any

from harness import Stopwatch, cgroups, namespaces
from harness.lab import Lab

from . import faults, healthy
from .audit import Audit
from .scene import Scene


def run_faults(lab: Any, seconds: int, seed: int) -> None:
    """Each round is every fault once, in the seed's order. In the second half the daemon is no
    longer replaced, so that what it leaks adds up."""
    watch = Stopwatch()
    scene = Scene(lab, seed)
    audit = Audit(scene)
    rounds = 0
    while not rounds or watch.seconds < seconds:
        replacing = not rounds or watch.seconds < seconds / 2
        deck = faults.SPARING_THE_DAEMON + (faults.ENDING_THE_DAEMON if replacing else [])
        for fault in scene.random.sample(deck, len(deck)):
            print(f"{watch.seconds:6.0f}s {fault.__name__}", flush=True)
            with scene.traffic.flowing():
                fault(scene)
            audit.after_fault()
        audit.after_round()
        rounds += 1
        if not replacing:
            print(f"{watch.seconds:6.0f}s the daemon's memory is {audit.weigh()}")
    audit.at_end()
    print(*scene.accounts, sep="\n")
    print(f"Every check held: seed {seed}, {watch.seconds:.0f} s, rounds {rounds}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="soak")
    modes = parser.add_subparsers(dest="mode", required=True)
    with_faults = modes.add_parser("faults")
    with_faults.add_argument("seconds", type=int)
    with_faults.add_argument("seed", type=int)
    modes.add_parser("healthy").add_argument("calls", type=int)
    given = parser.parse_args()
    if os.geteuid() != 0:
        parser.error("it loads BPF and makes namespaces: run it as root")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with cgroups.session() as session, namespaces.private(), Lab(session) as lab:
        try:
            if given.mode == "faults":
                run_faults(lab, given.seconds, given.seed)
            else:
                healthy.run(lab, given.calls)
        except Exception:
            for title, text in lab.evidence()[-2:]:
                print(f"--- {title}\n{text}", file=sys.stderr)
            raise


main()
