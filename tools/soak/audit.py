# SPDX-License-Identifier: BSD-2-Clause
"""The checks between two faults, while no call is under way, and those at the end."""

from pathlib import Path
from typing import Any, Callable

from harness import wait_until

from . import inspection
from .books import Json, circuit, health
from .scene import Scene, balance
from .steady import SECRET

PROGRAMS = ["nb_connect4", "nb_connect6", "nb_egress", "nb_ingress", "nb_release", "nb_sockops"]
# What the sanitizers' allocator may add, as it takes and keeps pages for each size of block.
HEAP_ALLOWANCE_KB = 2048


def _settles(what: str, look: Callable[[], Any], right: Callable[[Any], bool]) -> None:
    wait_until(lambda: right(look()), lambda: f"{what}; found {look()}", interval=0.2)


class Audit:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._lab = scene, scene.lab
        self._pins = inspection.pins()
        # The socket that aborts the shaky workload's connections stays open for a few seconds.
        self._descriptors = len(inspection.descriptors(scene.daemon.pid)) + 1
        self._objects = inspection.objects_held(scene.daemon.pid)
        self._heap_kb: list[int] = []

    def after_fault(self) -> None:
        self._scene.daemon.wait_ready()
        status = balance(self._lab, self._scene.accounts)
        self._only_what_was_selected()
        self._honest_status(status)
        self._nothing_leaked()

    def after_round(self) -> None:
        self._no_payload()

    def weigh(self) -> str:
        """For the rounds that one daemon lives through. Single readings swing by 2 MB as the
        allocator returns pages, so the last three must all stand above the first three."""
        self._heap_kb.append(inspection.heap_kb(self._scene.daemon.pid))
        assert min(self._heap_kb[-3:]) <= max(self._heap_kb[:3]) + HEAP_ALLOWANCE_KB, (
            f"the daemon's memory grows from round to round: {self._heap_kb} kB")
        return f"{self._heap_kb[-1]:,} kB"

    def _only_what_was_selected(self) -> None:
        wanted = {str(cgroup.path): PROGRAMS for cgroup in self._scene.selected}
        wanted[str(self._scene.crowd.path)] = [*PROGRAMS, "rewrite"]
        _settles("promise 2: our programs once on each selected cgroup, and the foreign one",
                 lambda: inspection.programs_below(self._lab), wanted.__eq__)

    def _honest_status(self, status: Json) -> None:
        steady = self._scene.steady
        for server in (steady.tls, steady.redis, steady.postgres):
            assert not circuit(status, steady.cgroup, server)["status_visible"], (
                f"promise 5: status claims to see the answers of {server}")
        assert any("ghost is not protected" in warning for warning in status["warnings"]), (
            f"promise 5: a workload matches nothing, and the warnings are {status['warnings']}")

    def _no_payload(self) -> None:
        scene, lab = self._scene, self._lab
        places = {
            "the logs": "".join(daemon.log for daemon in scene.daemons).encode(),
            "status": lab.netbreaker("status", "--json").stdout.encode(),
            "events": lab.netbreaker("events", "--json").stdout.encode(),
            "the metrics": lab.run("curl", "-fsS", f"{scene.metrics.url}/metrics").stdout.encode(),
            "the files": b"".join(path.read_bytes() for top in ("/var/lib", "/run")
                                  for path in Path(top, "netbreaker").rglob("*") if path.is_file()),
            "the maps": inspection.mapped_tables(scene.daemon.pid)}
        for name, content in places.items():
            assert b"shaky" in content, f"{name} could not be read: they name no workload"
            assert SECRET.encode() not in content, f"promise 6: there is payload in {name}"

    def _nothing_leaked(self) -> None:
        scene, pid = self._scene, self._scene.daemon.pid
        self._objects |= inspection.objects_held(pid)
        _settles(f"{self._pins} pins", inspection.pins, self._pins.__eq__)
        _settles(f"at most {self._descriptors} descriptors", lambda: inspection.descriptors(pid),
                 lambda found: len(found) <= self._descriptors)
        ports = {book.server.port for book in scene.steady.books} | {scene.shaky.server.port}
        self._expect_slots(inspection.established(ports))

    def _expect_slots(self, most: int) -> None:
        _settles(f"at most {most} slots in use",
                 lambda: health(self._lab.status())["tables"]["connections"]["used"], most.__ge__)

    def at_end(self) -> None:
        scene, lab = self._scene, self._lab
        for result in ("200", "503", "ECONNREFUSED", "ECONNABORTED"):
            assert scene.shaky.seen[result], f"no call ended in {result}, so little was shown"
        for cgroup in scene.selected:
            cgroup.kill()
        self._expect_slots(0)
        _settles("empty bulkheads",
                 lambda: circuit(lab.status(), scene.shaky.cgroup, scene.shaky.server)["limits"],
                 lambda limits: [limit["use"] for limit in limits.values()] == [0, 0, 0])
        scene.daemon.stop()
        lab.netbreaker("cleanup")
        assert inspection.pins() == 0, "cleanup left pins"
        _settles("the kernel to free what any of the daemons had loaded",
                 lambda: self._objects & inspection.objects_alive(lab), set().__eq__)
        assert inspection.programs_below(lab) == {str(scene.crowd.path): ["rewrite"]}
