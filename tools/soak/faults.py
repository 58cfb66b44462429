# SPDX-License-Identifier: BSD-2-Clause
"""The faults. Each strikes while traffic flows, checks what is due meanwhile, and mends itself."""

import time
from typing import Any, Callable

from harness import REJECTED, Address, wait_until, workload
from stories import LEASE_S, call_until

from .books import health
from .inspection import links_of
from .scene import LIMITS, Scene

MORE_THAN_THE_RING_HOLDS = 20000


def _expect_no_rejection_without_lease(scene: Scene) -> None:
    """The call starts after the deadline, so a slow machine can only make it easier."""
    deadline = time.monotonic() + LEASE_S
    status = scene.lab.netbreaker("status", check=False)
    assert status.returncode != 0, f"promise 5: nothing decides, yet status said\n{status.stdout}"
    time.sleep(max(0, deadline - time.monotonic()))
    saw = scene.restarted.get(scene.target)
    assert saw == 200, f"promise 1: {LEASE_S} s after the daemon's last sign, a call saw {saw}"


def _expect_still_open(scene: Scene) -> None:
    call_until(REJECTED, scene.restarted.get, scene.target)


def _warns_of(scene: Scene, words: str) -> None:
    wait_until(lambda: any(words in warning for warning in scene.lab.status()["warnings"]),
               f'promise 5: a warning with "{words}"', interval=0.2)


def _fault_count(scene: Scene, name: str) -> int:
    return int(health(scene.lab.status())["faults"][name])


def kill(scene: Scene) -> None:
    scene.daemon.kill()
    _expect_no_rejection_without_lease(scene)
    scene.start_daemon()
    _expect_still_open(scene)


def crash_loop(scene: Scene) -> None:
    """The second daemon dies somewhere in its start."""
    scene.daemon.kill()
    starting = scene.lab.daemon(wait=False)
    time.sleep(scene.random.uniform(0, 0.6))
    starting.kill()
    scene.start_daemon()
    _expect_still_open(scene)


def restart(scene: Scene) -> None:
    """A clean exit, at which LeakSanitizer looks."""
    scene.daemon.stop()
    scene.start_daemon()
    _expect_still_open(scene)


def hang(scene: Scene) -> None:
    scene.daemon.pause()
    _expect_no_rejection_without_lease(scene)
    scene.daemon.resume()
    _expect_still_open(scene)


def reload(scene: Scene) -> None:
    passing = scene.lab.cgroup("passing")
    for _ in range(3):
        scene.daemon.reload(scene.policy(workload(passing), probes=scene.random.randint(1, 5)))
        assert passing.get(scene.inbound) == 200
        assert scene.daemon.reload("workloads: [{nmae: x}]", check=False).returncode == 1
        _warns_of(scene, "reload failed")
        scene.daemon.reload(scene.policy())
    wait_until(lambda: not links_of(scene.lab, passing), "promise 2: a dropped workload's links")
    passing.remove()


def recreate_cgroup(scene: Scene) -> None:
    for _ in range(10):
        scene.restarted.remove()
        time.sleep(scene.random.uniform(0, 0.03))
        scene.restarted.create()
        time.sleep(scene.random.uniform(0, 0.03))
    scene.restarted.remove()
    _warns_of(scene, "workload restarted is not protected")
    scene.restarted.create()
    _expect_still_open(scene)


def detach_link(scene: Scene) -> None:
    before = links_of(scene.lab, scene.restarted)
    mended = health(scene.lab.status())["links_mended"]
    lost = scene.random.choice(sorted(before))
    scene.lab.run("/usr/sbin/bpftool", "link", "detach", "id", before[lost])
    wait_until(lambda: health(scene.lab.status())["links_mended"] > mended,
               "promise 5: the lost link to be reported", interval=0.2)
    _expect_still_open(scene)


def _lose_packets(scene: Scene, seconds: float, which: str) -> None:
    server = scene.shaky.server
    scene.shaky.losing_packets = True
    with scene.lab.drop_matching(f"tcp dport {server.port} {which}", server.host):
        time.sleep(seconds)


def black_hole(scene: Scene) -> None:
    _lose_packets(scene, scene.random.uniform(2.1, 2.8), "")


def lossy_link(scene: Scene) -> None:
    _lose_packets(scene, 1.5, f"numgen inc mod {scene.random.randint(5, 20)} 0")


def fill_circuits(scene: Scene) -> None:
    before = _fault_count(scene, "circuits_full")
    network = scene.random.randrange(16, 256)
    saw = {scene.crowd.get(Address(f"127.{network}.{number // 250}.{number % 250 + 1}",
                                   scene.everywhere.port))
           for number in range(2 * LIMITS["circuits"])}
    assert saw == {200}, f"promise 1: with the circuits all taken, calls saw {saw}"
    assert _fault_count(scene, "circuits_full") > before, "promise 1: the excess went uncounted"
    _warns_of(scene, "limits.circuits reached")


def fill_connections(scene: Scene) -> None:
    before = _fault_count(scene, "connections_full")
    pool: list[Any] = [scene.steady.cgroup.keep_alive(scene.inbound)
                       for _ in range(2 * LIMITS["connections"])]
    saw = {connection.request() for connection in pool}
    assert saw == {200}, f"promise 1: with the connections all taken, calls saw {saw}"
    assert _fault_count(scene, "connections_full") > before, "promise 1: the excess went uncounted"
    _warns_of(scene, "limits.connections reached")
    for connection in pool:
        connection.close()


def overflow_ring(scene: Scene) -> None:
    """Its circuit is a new one, which also shows that the crowd has left others their room."""
    before = _fault_count(scene, "events_lost")
    caller = scene.shaky.cgroup
    dead = scene.lab.local.unused_address("127.3.0.1")
    scene.daemon.pause()
    saw = caller.fork(lambda: {caller.knock(dead) for _ in range(MORE_THAN_THE_RING_HOLDS)})
    assert saw.result() == {REJECTED}
    scene.daemon.resume()
    scene.daemon.wait_ready().expect(dead, failures=MORE_THAN_THE_RING_HOLDS)
    assert _fault_count(scene, "events_lost") > before, "the ring did not overflow"


Fault = Callable[[Scene], None]
ENDING_THE_DAEMON: list[Fault] = [kill, crash_loop, restart]
SPARING_THE_DAEMON: list[Fault] = [hang, reload, recreate_cgroup, detach_link, black_hole,
                                   lossy_link, fill_circuits, fill_connections, overflow_ring]
