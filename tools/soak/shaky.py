# SPDX-License-Identifier: BSD-2-Clause
"""The workload whose dependency keeps failing and healing, so that its circuit keeps cycling."""

import collections
import itertools
import random
import time
from typing import Any

from harness import REJECTED, outcome, scaled

from .books import Counts, Json, Log, adds_up, growth, totals
from .steady import NGINX_HTTP, NGINX_LOG, SECRET
from .traffic import Client

ABORTED = "ECONNABORTED"
DOWNLOAD_BYTES = 1 << 20
# A held or dropped request waits for a retransmission, and those back off.
PATIENCE_S = 120

RULE = {"window": "6 calls", "min_calls": 6, "open_for": "200ms", "open_for_max": "400ms",
        "probes": 2, "max_connections": 1000, "max_connecting": 1000, "max_in_flight": 1000}
SERVER = NGINX_LOG + """
    location = /download { limit_rate 2m; }
    location / { if (-f $document_root/failing) { return 503; } return 200 "ok"; }
"""


class Shaky:
    """Every request has a number, which its client and the server both record."""

    def __init__(self, lab: Any, seed: int) -> None:
        self.cgroup = lab.cgroup("shaky")
        self.server = lab.nginx(server=SERVER, http=NGINX_HTTP, host=lab.host())
        self.seen: Counts = collections.Counter()
        self.losing_packets = False
        self._random = random.Random(seed)
        self._download = self._random.randbytes(DOWNLOAD_BYTES)
        (self.server.directory / "download").write_bytes(self._download)
        self._log = Log(self.server.directory / "calls.log")
        self._numbers = itertools.count()
        self._sent: dict[str, str] = {}
        self._arrived: list[list[str]] = []
        self._closed: Counts = collections.Counter()
        self._failing = False

    def clients(self) -> list[Client]:
        return [Client("a pool", lambda: self._converse(10, "/", "POST"), 0.02),
                Client("another pool", lambda: self._converse(10, "/", "POST"), 0.05),
                Client("single posts", lambda: self._converse(1, "/", "POST"), 0.05),
                Client("downloads", lambda: self._converse(1, "/download", "GET"), 0.2),
                Client("the server's moods", self._change_mood, 0.3)]

    def _change_mood(self) -> None:
        if self._random.random() < 0.5:
            self._failing = not self._failing
            (self.server.fail if self._failing else self.server.heal)()

    def _converse(self, requests: int, path: str, method: str) -> None:
        connection = outcome(self.cgroup.keep_alive, self.server, scaled(PATIENCE_S))
        if isinstance(connection, str):
            assert connection == REJECTED, f"a connect ended in {connection}"
            self._sent[str(next(self._numbers))] = REJECTED
            return
        with connection:
            for _ in range(requests):
                number = str(next(self._numbers))
                result = connection.request(f"{path}?id={number}", method, SECRET.encode())
                self._sent[number] = str(result)
                if result == ABORTED:
                    return
                assert result in (200, 503), f"promise 4: request {number} ended in {result}"
                assert method == "POST" or connection.body == self._download, (
                    f"promise 4: download {number} was changed or cut short")
                time.sleep(0.02)

    def discrepancy(self, status: Json) -> str | None:
        """Since the last close(). A request that arrives later still fails the next check."""
        self._arrived += map(str.split, self._log.new_lines())
        for code, number in self._arrived:
            assert self._sent.get(number) == code, (
                f"promise 4: request {number} arrived, but its client saw {self._sent.get(number)}")
        arrived = collections.Counter(code for code, _ in self._arrived)
        saw = collections.Counter(self._sent.values())
        counted = growth(totals(status, self.cgroup, self.server), self._closed)
        # A call that a change of state overtook is ignored as stale, whatever its status.
        judged = counted["successes"] + counted["failures"] + counted["ignored stale"]
        # A connect that hung is a call of its own, whatever becomes of its first request.
        hung = counted["connect_unanswered"] if self.losing_packets else 0
        if judged > arrived.total():
            judged = max(arrived.total(), judged - hung)
        agreements = {
            "each answered request arrived once":
                (arrived["200"], arrived["503"]) == (saw["200"], saw["503"]),
            "each request counted once": adds_up(judged, arrived.total(), counted),
            "each rejection counted once": counted["rejected"] == saw[REJECTED] + saw[ABORTED],
            "no success invented": counted["successes"] <= arrived["200"],
            "no failure invented":
                counted["http_status" if self.losing_packets else "failures"] <= arrived["503"]}
        if missed := [name for name, holds in agreements.items() if not holds]:
            return f"not {missed}: clients saw {saw}, the server {arrived}, and we {counted}"
        return None

    def close(self, status: Json) -> None:
        self.seen.update(self._sent.values())
        self._closed = totals(status, self.cgroup, self.server)
        self._sent, self._arrived = {}, []
        self.losing_packets = False

    def __str__(self) -> str:
        return "shaky      " + ", ".join(f"{count:,} {result}"
                                         for result, count in sorted(self.seen.items()))
