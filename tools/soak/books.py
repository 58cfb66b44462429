# SPDX-License-Identifier: BSD-2-Clause
"""Our counts against the servers' own logs."""

import collections
from pathlib import Path
from typing import Any, Callable

Json = dict[str, Any]
Counts = collections.Counter[str]


class Log:
    """A file that a server appends to."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def new_lines(self) -> list[str]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole + newline)
        return whole.decode().splitlines()


def health(status: Json) -> Json:
    row: Json
    row, = status["processes"]
    return row


def circuit(status: Json, workload: Any, server: Any) -> Json:
    found: list[Json] = [row for row in status["circuits"]
                         if (row["workload"], row["destination"]) == (workload.name, str(server))]
    assert len(found) == 1, f"{workload.name} has these circuits to {server}: {found}"
    return found[0]


def totals(status: Json, workload: Any, server: Any) -> Counts:
    """The running totals of a circuit, with each reason and each of the daemon's faults."""
    row = circuit(status, workload, server)
    return collections.Counter({
        **{name: row[name] for name in
           ("successes", "failures", "slow", "ignored", "rejected", "unfollowed")},
        **row["failures_by_reason"], **health(status)["faults"],
        **{f"ignored {reason}": count for reason, count in row["ignored_by_reason"].items()}})


def growth(now: Counts, before: Counts) -> Counts:
    assert not before - now, f"totals went backwards, from {before} to {now}"
    return now - before


def adds_up(judged: int, logged: int, counted: Counts) -> bool:
    """Calls may go uncounted only while `status` says so, and none may count twice."""
    blind = counted["connections_full"] or counted["unfollowed"]
    return judged <= logged if blind else judged == logged


class Book:
    """The account of one healthy dependency. `logged` gives the calls that its server has logged
    since it was last asked."""

    def __init__(self, name: str, workload: Any, server: Any, logged: Callable[[], int]) -> None:
        self.name, self.workload, self.server = name, workload, server
        self.logged = self.successes = 0
        self._read_log = logged
        self._closed: Counts = collections.Counter()
        self._pending = self._pid = 0

    def discrepancy(self, status: Json) -> str | None:
        """Since the last close(). It may be only that a log or `status` is a moment behind."""
        self._pending += self._read_log()
        counted = growth(totals(status, self.workload, self.server), self._closed)
        assert not (counted["failures"] or counted["slow"] or counted["rejected"]), (
            f"promise 3: the healthy {self.name} server has {counted} against it")
        # Only a daemon can decode an HTTP/2 status, and it ignores those older than itself.
        replaced = self.name == "HTTP/2" and health(status)["pid"] != self._pid
        undecoded = counted["ignored stale"] if replaced else 0
        # Redis logs a connection even if it is never used, and redis-benchmark makes a few.
        unused = counted["ignored silent"] if self.name == "Redis" else 0
        if adds_up(counted["successes"] + undecoded + unused, self._pending, counted):
            return None
        return f"{self.name}: the server logged {self._pending} calls, and we counted {counted}"

    def close(self, status: Json) -> None:
        now = totals(status, self.workload, self.server)
        self.successes += now["successes"] - self._closed["successes"]
        self.logged += self._pending
        self._closed, self._pending, self._pid = now, 0, health(status)["pid"]

    def __str__(self) -> str:
        return f"{self.name:<10} {self.logged:>9,} logged {self.successes:>9,} successes"
