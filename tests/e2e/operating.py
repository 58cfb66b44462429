# SPDX-License-Identifier: BSD-2-Clause
"""What the tests of an operator's actions share: the history, and calls made meanwhile."""

import collections
import contextlib
import json
import threading
from pathlib import Path

from harness import wait_until

STATE = Path("/var/lib/netbreaker")


def events(lab, kind=None):
    records = map(json.loads, lab.netbreaker("events", "--json").stdout.splitlines())
    return [record for record in records if kind in (None, record["event"])]


def wait_events(lab, kind, count=1):
    wait_until(lambda: len(events(lab, kind)) >= count, f"{count} {kind} events")
    return events(lab, kind)


@contextlib.contextmanager
def traffic(app, *servers):
    """Calls each in turn for the length of the block. Yields what the calls saw, by server."""
    seen = {server: collections.Counter() for server in servers}
    stop = threading.Event()

    def call():
        while not stop.wait(0.002):
            for server in servers:
                seen[server][app.get(server)] += 1

    caller = threading.Thread(target=call)
    caller.start()
    try:
        wait_until(lambda: all(seen.values()), "the first calls")
        yield seen
    finally:
        stop.set()
        caller.join()
