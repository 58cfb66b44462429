# SPDX-License-Identifier: BSD-2-Clause
"""Runs the chosen rows, each in namespaces and cgroups of its own, and prints Markdown tables."""

import argparse
import os
import platform
import re
import resource
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Callable, Iterable, NoReturn

from harness import cgroups, namespaces
from harness.lab import Lab

from . import commands, features, footprint, overhead, protocols, reaction, scale, scenes
from .figures import Figure, table
from .rig import Options, Rig

ROW_LIMIT_S = 240

Row = Callable[[Rig], Iterable[Figure]]
ROWS: dict[str, Row] = {row.__name__: row for row in (
    overhead.keepalive, overhead.throughput, overhead.connect, overhead.bulk, overhead.inbound,
    overhead.unselected, reaction.reject, reaction.pooled, reaction.trip, reaction.hangs,
    protocols.http2, protocols.https, protocols.download, features.features, footprint.cpu,
    footprint.memory, footprint.start, commands.commands, scale.scale, scenes.cascade, scenes.storm,
)}


def parse_arguments() -> tuple[list[str], Options]:
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--rows", default=",".join(ROWS))
    parser.add_argument("--quick", action="store_true", help="fewer rounds of the same work")
    parser.add_argument("--plots", type=Path, help="a directory for the SVG plots")
    parser.add_argument("--against", type=Path, help="another build, as a further contender")
    given = parser.parse_args()
    names = given.rows.split(",")
    if unknown := set(names) - set(ROWS):
        parser.error(f"no row named {', '.join(unknown)}; the rows are {', '.join(ROWS)}")
    if os.geteuid() != 0 or len(os.sched_getaffinity(0)) < 2:
        parser.error("the benchmarks need root and two CPUs")
    return names, Options(given.build.resolve() / "tools/bench", given.quick,
                          given.plots and given.plots.resolve(),
                          given.against and given.against.resolve())


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, "
            f"Linux {platform.release()}, load {os.getloadavg()[0]:.1f} at the start")


def give_up(*_: object) -> NoReturn:
    raise TimeoutError(f"the row took more than {ROW_LIMIT_S} s")


def run_row(row: Row, session: Path, options: Options) -> bool:
    """A row whose work cannot be confirmed prints no figure at all."""
    started = time.monotonic()
    print(f"\n### {row.__doc__}\n", flush=True)
    signal.alarm(ROW_LIMIT_S)
    try:
        with namespaces.private(), Lab(session) as lab:
            figures = list(row(Rig(lab, options)))
    except Exception:
        traceback.print_exc()
        print("Failed: no figures.", flush=True)
        return False
    finally:
        signal.alarm(0)
    print(table(figures), flush=True)
    print(f"({row.__name__}: {time.monotonic() - started:.0f} s)", file=sys.stderr)
    return True


def main() -> int:
    names, options = parse_arguments()
    signal.signal(signal.SIGALRM, give_up)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(machine() + (", quick mode." if options.quick else "."))
    with cgroups.session() as session:
        confirmed = [run_row(ROWS[name], session, options) for name in names]
    return 0 if all(confirmed) else 1


sys.exit(main())
