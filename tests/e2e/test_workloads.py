# SPDX-License-Identifier: BSD-2-Clause
"""Workloads are followed as their cgroups come and go."""

import json
import os
import statistics
import time
from pathlib import Path

import pytest

from harness import REJECTED, Stopwatch, policy, scaled, wait_until, workload

QUICK_TRIP = {"min_calls": 5, "open_for": "10m"}


def trip(daemon, cgroup, server, **fields):
    assert cgroup.get_many(5, server) == [503] * 5
    daemon.expect(server, state="open", **fields)
    assert cgroup.get(server) == REJECTED


def attached(daemon):
    return {entry["cgroup"] for entry in daemon.status()["workloads"] if entry["attached"]}


def wait_attached(daemon, *cgroups):
    wait_until(lambda: attached(daemon) == set(map(str, cgroups)),
               lambda: f"just these to be attached: {cgroups}; {daemon.status()['workloads']}")


def links(lab, cgroup):
    """The kernel's own list of the links on a cgroup, whoever made them."""
    listed = json.loads(lab.run("/usr/sbin/bpftool", "--json", "link", check=False).stdout)
    return [link["id"] for link in listed if link.get("cgroup_id") == cgroup.path.stat().st_ino]


def footprint(daemon):
    """Descriptors, inotify watches and pins."""
    descriptors = list(Path(f"/proc/{daemon.pid}/fdinfo").iterdir())
    watches = sum(path.read_text().count("inotify wd:") for path in descriptors)
    return len(descriptors), watches, len(list(Path("/sys/fs/bpf/netbreaker").rglob("*")))


def private_kib(daemon):
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0])


def test_i5_a_missing_cgroup_is_reported_then_covered_when_it_comes(lab):
    server = lab.http_server(503)
    daemon = lab.daemon(policy(workload(f"{lab.root}/shop/web", name="web", **QUICK_TRIP)))
    [entry] = daemon.status()["workloads"]
    assert (entry["attached"], entry["problem"]) == (False, "no such cgroup exists")
    assert "no such cgroup exists" in lab.netbreaker("status").stdout

    web = lab.cgroup("shop/web")
    wait_attached(daemon, web)
    trip(daemon, web, server)


def test_i5_a_link_detached_from_outside_is_mended(lab, app):
    server = lab.http_server(503)
    daemon = lab.protect(app, **QUICK_TRIP)
    trip(daemon, app, server)

    before = links(lab, app)
    for link in before:
        lab.run("/usr/sbin/bpftool", "link", "detach", "id", link, check=False)
    wait_until(lambda: len(set(links(lab, app)) - set(before)) == len(before), "new links")
    assert app.get(server) == REJECTED
    assert daemon.status()["processes"][0]["links_mended"] > 0


def test_i4_an_open_circuit_outlives_its_cgroup(lab, app):
    server = lab.http_server(503)
    daemon = lab.protect(app, **QUICK_TRIP)
    trip(daemon, app, server)

    app.remove()
    wait_attached(daemon)
    app.create()
    wait_attached(daemon, app)
    assert app.get(server) == REJECTED
    assert len(server.requests) == 5


@pytest.mark.alone
def test_i4_a_recreated_cgroup_is_covered_within_10_ms(lab, app):
    server = lab.http_server(503)
    daemon = lab.protect(app, **QUICK_TRIP)
    trip(daemon, app, server)
    app.kill()

    def restart_until_rejected():
        (lab.outside.path / "cgroup.procs").write_text("0")
        app.path.rmdir()
        watch = Stopwatch()
        app.create()
        (app.path / "cgroup.procs").write_text("0")
        while app.knock(server) != REJECTED and watch.seconds < scaled(5):
            time.sleep(0.0005)
        return watch.seconds

    delays = app.fork(lambda: [restart_until_rejected() for _ in range(30)]).result()
    assert max(delays) < scaled(5)
    assert statistics.median(delays) < scaled(0.010), delays


def test_i4_nothing_grows_over_a_thousand_recreations(lab, app):
    server = lab.http_server(503)
    lab.dir.joinpath("hosts").write_text(f"{server.ip} db.test\n")
    lab.run("mount", "--bind", lab.dir / "hosts", "/etc/hosts")
    daemon = lab.protect(app, rules=[{"to": f"db.test:{server.port}"}], **QUICK_TRIP)
    wait_until(lambda: daemon.status()["names"][0]["addresses"], "the name to resolve")
    trip(daemon, app, server)
    before, kib_before = footprint(daemon), private_kib(daemon)

    for _ in range(1000):
        app.remove()
        app.create()
        time.sleep(0.003)  # or the daemon would see only some of them
    wait_until(lambda: app.knock(server) == REJECTED, "the last one to be covered")

    def shrunk():
        try:
            return all(now <= then for now, then in zip(footprint(daemon), before))
        except FileNotFoundError:  # a descriptor closed as we counted
            return False

    wait_until(shrunk, lambda: f"{footprint(daemon)} to be {before} again")
    assert daemon.status()["processes"][0]["tables"]["cgroups"]["used"] == 1
    assert len(daemon.circuits()) == 1
    if "libasan" not in Path(f"/proc/{daemon.pid}/maps").read_text():  # it holds freed memory
        assert private_kib(daemon) - kib_before < 200


def test_each_match_of_a_glob_has_its_own_circuits(lab):
    server = lab.http_server(503)
    blue, other = lab.cgroup("web-blue"), lab.cgroup("worker")
    daemon = lab.daemon(policy(workload(f"{lab.root}/web-*", name="web", **QUICK_TRIP)))
    green = lab.cgroup("web-green")
    wait_attached(daemon, blue, green)

    trip(daemon, blue, server, workload="web", instance="web-blue")
    assert lab.cgroup("web-blue/child").get(server) == REJECTED
    assert (green.get(server), other.get(server)) == (503, 503)
    daemon.expect(server, instance="web-green", state="closed", failures=1)

    blue.remove()
    wait_attached(daemon, green)
    blue.create()
    wait_attached(daemon, blue, green)
    assert (blue.get(server), green.get(server)) == (REJECTED, 503)


def test_short_lived_instances_make_room_for_new_ones(lab):
    server = lab.http_server(200)
    daemon = lab.daemon(policy(workload(f"{lab.root}/job-*", name="job"), limits={"cgroups": 4}))
    for number in range(12):
        job = lab.cgroup(f"job-{number}")
        wait_until(lambda: attached(daemon) == {str(job)}, lambda: daemon.status()["workloads"], 3)
        assert job.get(server) == 200
        daemon.expect(server, instance=job.name, successes=1)
        job.remove()


def test_a_workload_that_names_a_cgroup_takes_it_from_a_glob(lab):
    server = lab.http_server(503)
    web = lab.cgroup("web-1")
    daemon = lab.daemon(policy(workload(f"{lab.root}/web-*", name="all"),
                               workload(web, name="one", **QUICK_TRIP)))
    trip(daemon, web, server, workload="one")
    problems = {entry["name"]: entry["problem"] for entry in daemon.status()["workloads"]}
    assert problems == {"one": None, "all": "all that it selects belongs to other workloads"}


def test_a_hostile_cgroup_name_stays_text(lab):
    server = lab.http_server(503)
    odd = lab.cgroup(os.fsdecode(b'web-"\x1b[2J\xff' + b"x" * 240))
    daemon = lab.daemon(policy(workload(f"{lab.root}/web-*", name="web", **QUICK_TRIP)))
    trip(daemon, odd, server)
    assert daemon.circuit(server)["instance"].startswith('web-"')
    assert "\x1b" not in lab.netbreaker("status").stdout + daemon.log


def test_a_thousand_workloads_are_all_covered(lab):
    server = lab.http_server(503)
    cgroups = [lab.cgroup(f"many/{number}") for number in range(1000)]
    daemon = lab.daemon(policy(*(workload(cgroup, name=f"w{cgroup.name}") for cgroup in cgroups),
                               defaults=QUICK_TRIP))
    wait_attached(daemon, *cgroups)
    trip(daemon, cgroups[-1], server, workload="w999")
    assert cgroups[0].get(server) == 503
