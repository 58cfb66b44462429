# SPDX-License-Identifier: BSD-2-Clause
"""A restart or an upgrade keeps what is open, wherever it is interrupted."""

import collections
import contextlib
import json
import os
import re
import signal
import time

import pytest

from harness import REJECTED, Stopwatch, policy, wait_until, workload
from operating import traffic
from stories import TRIPS, call_until, expect_counts, health, trip
from test_fail_open import PINS, attached

HOOKS = 6
SURELY_LEASED_S = 2.5
START_UP_CALLS = "bpf,mkdir,renameat2,unlink,rmdir,bind"


@pytest.fixture
def server(lab):
    return lab.http_server()


def expect_one_program_per_hook(lab, app):
    hooks = attached(lab, app)
    assert len(hooks) == len(set(hooks)) == HOOKS, hooks


def pinned_links(lab):
    """The id of each link, and of the program that it runs."""
    shown = (json.loads(lab.run("bpftool", "-j", "link", "show", "pinned", path).stdout)
             for path in PINS.glob("links/*/*"))
    return {link["id"]: link["prog_id"] for link in shown}


def test_r3_ten_restarts_under_traffic_keep_the_circuit_open_and_count_each_call_once(
        lab, app, server):
    healthy = lab.http_server()
    daemon = lab.protect(app, **TRIPS)
    before = trip(app, daemon, server)
    links = pinned_links(lab)
    gaps = []

    with traffic(app, server, healthy) as seen:
        for turn in range(10):
            gap = Stopwatch()
            daemon.kill() if turn % 2 else daemon.stop()
            daemon = lab.daemon()
            gaps.append(gap.seconds)

    # Where a start outlasts the lease, as under emulation, calls must pass meanwhile.
    assert set(seen[server]) == {REJECTED} or max(gaps) > SURELY_LEASED_S
    assert set(seen[healthy]) == {200}
    expect_counts(daemon, healthy, successes=len(healthy.requests))
    after = daemon.expect(server, state="open", failures=5, rejected=seen[server][REJECTED])
    assert after["until"] == pytest.approx(before["until"], abs=0.05)
    assert after["cause"] == before["cause"]
    expect_one_program_per_hook(lab, app)
    updated = pinned_links(lab)
    assert updated.keys() == links.keys() and not set(updated.values()) & set(links.values())


def start_up_steps(lab):
    """Watches one start, and returns moments in it as (system call, how many of those so far): the
    first and last of each kind of call, and each that touches a link."""
    trace = lab.dir / "trace"
    tracer = lab.start_netbreaker("daemon", prefix=["strace", "-o", trace, "-e", START_UP_CALLS])
    tracer.wait_ready(lambda: lab.netbreaker("status", check=False).returncode == 0)
    calls = re.findall(r"^(\w+)\((BPF_\w+)?", trace.read_text(), re.M)
    os.kill(health(lab)["pid"], signal.SIGKILL)
    tracer.finish()
    counts, kinds = collections.Counter(), collections.defaultdict(list)
    for call, command in calls:
        counts[call] += 1
        kinds[command or call].append((call, counts[call]))
    return sorted({step for kind, steps in kinds.items()
                   for step in (steps if "LINK" in kind else (steps[0], steps[-1]))})


def die_at(lab, call, nth):
    """False if this start got to its end with fewer such calls."""
    tracer = lab.start_netbreaker("daemon", prefix=[
        "strace", "-o", "/dev/null", "-e", call, "-e", f"inject={call}:signal=KILL:when={nth}"])

    def ended_or_ready():
        done = lab.netbreaker("status", "--json", check=False)
        if done.returncode == 0:
            with contextlib.suppress(ProcessLookupError):
                os.kill(json.loads(done.stdout)["processes"][0]["pid"], signal.SIGKILL)
            return "ready"
        return tracer.poll() is not None and "ended"

    fate = wait_until(ended_or_ready, f"the daemon to die at {call} {nth}")
    assert tracer.finish().returncode == -signal.SIGKILL, tracer.err
    return fate == "ended"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("sizes", [(64, 64), (64, 128)], ids=["same tables", "larger tables"])
def test_r3_a_daemon_killed_at_any_step_of_a_restart_loses_nothing(lab, app, server, sizes):
    old, new = (policy(workload(app, **TRIPS), limits={"circuits": size}) for size in sizes)
    healthy, bystander = lab.http_server(), lab.http_server()
    daemon = lab.daemon(old)
    trip(app, daemon, server)
    daemon.stop()
    lab.write_policy(new)
    steps = start_up_steps(lab)
    lab.daemon(old).stop()
    deaths = 0

    for done, step in enumerate(steps, 1):
        lab.write_policy(new)
        deaths += die_at(lab, *step)
        assert app.get(bystander) == 200, step

        daemon = lab.daemon(old)

        assert (app.get(server), app.get(healthy)) == (REJECTED, 200), step
        daemon.expect(healthy, successes=done)
        expect_one_program_per_hook(lab, app)
        daemon.stop()
    assert deaths > len(steps) / 2


@pytest.mark.timeout(300)
def test_r3_a_daemon_killed_at_any_step_of_its_first_start_harms_nobody(lab, app, server):
    lab.write_policy(policy(workload(app, **TRIPS)))
    steps = start_up_steps(lab)
    deaths = 0

    for step in steps:
        lab.netbreaker("cleanup")
        assert attached(lab, app) == []
        deaths += die_at(lab, *step)
        assert app.get(server) == 200, step

        daemon = lab.daemon()

        expect_one_program_per_hook(lab, app)
        trip(app, daemon, lab.http_server())
        daemon.stop()
    assert deaths > len(steps) / 2


@pytest.mark.parametrize("limits", [
    {"circuits": 5000, "connections": 100000, "cgroups": 2000, "routes": 100000},
    {"circuits": 4, "connections": 16, "cgroups": 1, "routes": 16},
], ids=["larger", "smaller"])
def test_r3_new_table_sizes_keep_open_circuits_and_pooled_connections(lab, app, server, limits):
    daemon = lab.protect(app, **TRIPS)
    for _ in range(6):
        app.get(lab.http_server())
    with app.keep_alive(server) as pooled:
        assert pooled.request("/status/503") == 503
        app.get_many(4, server, "/status/503")
        daemon.expect(server, state="open")
        daemon.stop()

        daemon = lab.daemon(policy(workload(app, **TRIPS), limits=limits))

        assert app.get(server) == REJECTED
        assert pooled.request() != 200
    assert len(server.requests) == 5
    assert {name: table["limit"] for name, table in health(daemon)["tables"].items()} == limits
    daemon.expect(server, state="open", failures=5)
    expect_one_program_per_hook(lab, app)


def test_a_circuit_whose_open_time_ends_with_no_daemon_recovers(lab, app, server):
    daemon = lab.protect(app, **TRIPS | {"open_for": "1s", "probes": 1})
    trip(app, daemon, server)
    daemon.kill()
    time.sleep(1.5)

    daemon = lab.daemon()

    call_until(200, app.get, server)
    daemon.expect(server, state="closed")


@pytest.mark.parametrize("remaining", ["127.9.9.9", "any"])
def test_a_rule_deleted_with_no_daemon_is_unblocked_by_the_next(lab, app, server, remaining):
    daemon = lab.protect(app, **TRIPS, rules=[{"to": server}, {"to": remaining}])
    trip(app, daemon, server)
    daemon.stop()

    lab.protect(app, rules=[{"to": remaining}])

    assert app.get(server) == 200


def test_r3_an_unknown_layout_is_left_alone_until_cleanup(lab, app, server):
    daemon = lab.protect(app, **TRIPS)
    trip(app, daemon, server)
    daemon.stop()
    control = ["pinned", PINS / "maps/nb_control", "key", 0, 0, 0, 0]
    value = json.loads(lab.run("bpftool", "-j", "map", "lookup", *control).stdout)["value"]
    lab.run("bpftool", "map", "update", *control, "value", 231, 3, 3, 231, *value[4:])
    links = pinned_links(lab)

    done = lab.netbreaker("daemon", check=False)

    assert done.returncode == 1
    assert "layout" in done.stderr and "netbreaker cleanup" in done.stderr
    assert pinned_links(lab) == links
    call_until(200, app.get, server, interval=0.1)

    lab.netbreaker("cleanup")

    assert attached(lab, app) == []
    trip(app, lab.daemon(), server)
