# SPDX-License-Identifier: BSD-2-Clause
"""What the faults happen to: the daemon, its workloads, and their traffic."""

import collections
import random
import time
from typing import Any, Protocol, Sequence

from harness import REJECTED, helper, policy, wait_until, workload
from stories import NEVER_TRIPS, STATUS_AGE_S, TRIPS, trip

from . import shaky, steady
from .books import Counts, Json, circuit, growth, totals
from .traffic import Client, Traffic

# Small, so that filling them is cheap.
LIMITS = {"circuits": 256, "connections": 256}
# Nothing listens on these loopback addresses.
NOWHERE = "127.3.0.0/16"
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes.fromhex("000000 04 00 00000000")
# The default quarantine of 256 MB would hide any growth of the daemon's own.
SANITIZERS = {"ASAN_OPTIONS": "quarantine_size_mb=1:thread_local_quarantine_size_kb=64"}


class Account(Protocol):
    def discrepancy(self, status: Json) -> str | None: ...
    def close(self, status: Json) -> None: ...


def balance(lab: Any, accounts: Sequence[Account]) -> Json:
    """With no call under way, waits until all accounts agree with one status, and returns it."""
    wrong: list[str] = []

    def agreed() -> Json | None:
        time.sleep(STATUS_AGE_S)
        status: Json = lab.status()
        wrong[:] = filter(None, (account.discrepancy(status) for account in accounts))
        return None if wrong else status

    status: Json = wait_until(agreed, lambda: "the counts to agree:\n" + "\n".join(wrong))
    for account in accounts:
        account.close(status)
    return status


class Seal:
    """A circuit that stays open for the whole run, to a server that would answer."""

    def __init__(self, cgroup: Any, server: Any) -> None:
        self.cgroup, self.server = cgroup, server
        self._saw: Counts = collections.Counter()
        self._closed: Counts = collections.Counter()
        self._seen: Counts = collections.Counter()

    def call(self) -> None:
        self._saw[str(self.cgroup.get(self.server))] += 1

    def discrepancy(self, status: Json) -> str | None:
        assert circuit(status, self.cgroup, self.server)["state"] == "open", "the seal is lost"
        counted = growth(totals(status, self.cgroup, self.server), self._closed)
        passed = self._saw.total() - self._saw[REJECTED]
        excused = counted["no_lease"] + counted["connections_full"]
        if counted["rejected"] == self._saw[REJECTED] and passed <= excused:
            return None
        return f"through an open circuit, clients saw {self._saw}, and we counted {counted}"

    def close(self, status: Json) -> None:
        self._seen.update(self._saw)
        self._saw.clear()
        self._closed = totals(status, self.cgroup, self.server)

    def __str__(self) -> str:
        return (f"sealed     {self._seen[REJECTED]:,} rejected, "
                f"{self._seen['200']:,} let through for a counted fault")


class Scene:
    """Besides steady and shaky: `sealed` and `restarted` have a circuit open to .target, `crowd`
    floods the tables, and `ghost` never exists."""

    def __init__(self, lab: Any, seed: int) -> None:
        self.lab, self.random = lab, random.Random(seed)
        self.steady, self.shaky = steady.Steady(lab), shaky.Shaky(lab, seed)
        self.sealed, self.restarted, self.crowd = map(lab.cgroup, ("sealed", "restarted", "crowd"))
        self.selected = [self.steady.cgroup, self.shaky.cgroup, self.sealed, self.restarted,
                         self.crowd]
        self.target = lab.http_server()
        self.everywhere = steady.nginx(lab, ip="0.0.0.0")
        self.inbound = steady.nginx(lab, cgroup=self.sealed)
        self.metrics = lab.local.unused_address()
        self.daemons: list[Any] = []
        self._attach_foreign_program()
        lab.write_policy(self.policy())
        self.start_daemon()
        for cgroup in (self.sealed, self.restarted):
            trip(cgroup, self.daemon, self.target, workload=cgroup.name)
        seal = Seal(self.sealed, self.target)
        time.sleep(STATUS_AGE_S)
        seal.close(lab.status())
        self.accounts: list[Account] = [*self.steady.books, self.shaky, seal]
        self.traffic = self._warm_up([
            *self.steady.start_clients(), *self.shaky.clients(), Client("sealed", seal.call, 0.05),
            Client("bystanders", self._call_as_bystander, 0.2)])

    @property
    def daemon(self) -> Any:
        return self.daemons[-1]

    def start_daemon(self) -> None:
        self.daemons.append(self.lab.daemon(None, "--metrics", self.metrics, env=SANITIZERS))

    def policy(self, *more: Json, **shaky_keys: Any) -> Any:
        for_good = TRIPS | {"open_for": "24h"}
        return policy(
            workload(self.steady.cgroup), workload(self.crowd),
            workload(self.shaky.cgroup, rules=[
                {"name": "shaky", "to": self.shaky.server, **shaky.RULE, **shaky_keys},
                {"name": "nowhere", "to": NOWHERE, "window": "10s", "failure_rate": "50%",
                 **NEVER_TRIPS}]),
            workload(self.sealed, **for_good), workload(self.restarted, **for_good),
            workload(f"{self.lab.root}/ghost", name="ghost"), *more, limits=LIMITS)

    def _attach_foreign_program(self) -> None:
        pins = "/sys/fs/bpf/foreign"
        self.lab.run("/usr/sbin/bpftool", "prog", "loadall", helper("other_hooks.bpf.o"), pins)
        self.lab.run("/usr/sbin/bpftool", "cgroup", "attach", self.crowd.path, "connect4",
                     "pinned", f"{pins}/rewrite", "multi")

    def _call_as_bystander(self) -> None:
        saw = self.lab.outside.get(self.target), self.lab.outside.get(self.inbound)
        assert saw == (200, 200), f"promise 2: an unselected and an inbound call saw {saw}"

    def _warm_up(self, clients: list[Client]) -> Traffic:
        for client in clients:
            client.call()
        # A circuit with a connection is never evicted, so its totals last.
        self._anchors = [self.steady.cgroup.connect(self.steady.tls),
                         self.shaky.cgroup.connect(self.shaky.server),
                         self.steady.cgroup.connect(self.steady.http2)]
        self._anchors[-1].sendall(HTTP2_PREFACE)
        balance(self.lab, self.accounts)
        return Traffic(clients)
