# SPDX-License-Identifier: BSD-2-Clause
"""The life of the package on a machine that runs systemd. test_package.py boots that machine."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import REJECTED, policy, product, wait_until, workload
from harness.lab import Lab
from harness.namespaces import SCRATCH
from installed import assert_least_privilege, do_the_main_job, trip

PINS = Path("/sys/fs/bpf/netbreaker")


@pytest.fixture
def lab(session_cgroup, monkeypatch):
    """Not private, as the usual one is: it must share the machine with the service."""
    assert "NB_VM" in os.environ, "this installs a package, so it runs only under tools/vm"
    monkeypatch.setattr(product, "NETBREAKER", Path("/usr/bin/netbreaker"))
    SCRATCH.mkdir()
    with Lab(session_cgroup) as opened:
        yield opened
    subprocess.run(["journalctl", "--unit", "netbreaker"])


def unit(lab, name):
    return lab.run("systemctl", "show", "--value", "--property", name, "netbreaker").stdout.strip()


def install(lab):
    lab.run("dpkg", "--no-triggers", "--install", os.environ["NB_PACKAGE"])


def in_kernel(lab):
    return [found["name"] for kind in ("prog", "map")
            for found in json.loads(lab.run("bpftool", "--json", kind, "show").stdout)
            if found.get("name", "").startswith("nb_")]


def installing_enforces_nothing(lab):
    install(lab)
    assert (unit(lab, "ActiveState"), unit(lab, "UnitFileState")) == ("inactive", "disabled")
    assert not in_kernel(lab) and not product.POLICY_PATH.exists()


def the_service_is_deciding_once_started(lab):
    lab.run("systemctl", "enable", "--now", "netbreaker")
    assert lab.status()["workloads"][0]["attached"]
    assert list(PINS.iterdir()), "the pins must reach the host's bpffs"
    assert_least_privilege(unit(lab, "MainPID"))


def a_bad_policy_fails_the_reload_and_a_good_one_applies(lab, good):
    pid = unit(lab, "MainPID")
    lab.write_policy("workloads: 7")
    assert lab.run("systemctl", "reload", "netbreaker", check=False).returncode != 0
    lab.write_policy(good)
    lab.run("systemctl", "reload", "netbreaker")
    assert (unit(lab, "ActiveState"), unit(lab, "MainPID")) == ("active", pid)


def the_sandbox_reaches_into_the_workloads_namespace(lab, app, server, with_fallback):
    """Aborting a pooled connection and serving a fallback both need a socket in there."""
    wait_until(lambda: app.get(server) and lab.circuits(server), "the server's name to resolve")
    pooled = app.keep_alive(server)
    assert pooled.request() == 200
    trip(lab, app, server)
    assert pooled.request() == "ECONNABORTED"
    with_fallback.reply = 503
    wait_until(lambda: app.get(with_fallback) == 203, "the fallback's answer")


def the_circuit_stays_open_through(lab, app, server, restart):
    pid, seen = unit(lab, "MainPID"), len(server.requests)
    restart(int(pid))
    wait_until(lambda: unit(lab, "MainPID") != pid and unit(lab, "ActiveState") == "active",
               "a new daemon", interval=0.5)
    assert app.get(server) == REJECTED and len(server.requests) == seen
    lab.expect(server, state="open")


def removing_leaves_nothing(lab, app, server):
    lab.run("dpkg", "--no-triggers", "--purge", "netbreaker")
    assert app.get(server) == 503
    assert not PINS.exists() and not Path("/var/lib/netbreaker").exists()
    wait_until(lambda: not in_kernel(lab), "the kernel to free our programs and maps")
    assert product.POLICY_PATH.exists()


def test_install_start_reload_upgrade_hang_and_remove(lab):
    host = lab.host()
    app = lab.cgroup("app", host=host)
    app.start("setpriv", "--reuid=nobody", "sleep", "infinity")
    brief, lasting, with_fallback = (lab.http_server(ip=host.gateway) for _ in range(3))
    # A name, so that the sandbox must let the daemon read the workload's hosts file.
    Path("/etc/hosts").write_text(f"{host.gateway} lasting.test\n")
    rules = [{"to": brief, "open_for": "1s"}, {"to": f"lasting.test:{lasting.address.port}"},
             {"to": with_fallback, "fallback": {"status": 203, "body": "later"}}]

    def protecting(some):
        return policy(workload(app, min_calls=5, open_for="1h", rules=some))

    installing_enforces_nothing(lab)
    lab.write_policy(protecting(rules[:1]))
    the_service_is_deciding_once_started(lab)
    do_the_main_job(lab, app, brief)
    a_bad_policy_fails_the_reload_and_a_good_one_applies(lab, protecting(rules))
    the_sandbox_reaches_into_the_workloads_namespace(lab, app, lasting, with_fallback)

    the_circuit_stays_open_through(lab, app, lasting, lambda _: install(lab))
    fed_at = unit(lab, "WatchdogTimestampMonotonic")
    wait_until(lambda: unit(lab, "WatchdogTimestampMonotonic") != fed_at, "the watchdog's food")
    assert unit(lab, "NRestarts") == "0"
    the_circuit_stays_open_through(lab, app, lasting, lambda pid: os.kill(pid, signal.SIGSTOP))
    assert "Watchdog timeout" in lab.run("journalctl", "--unit", "netbreaker").stdout

    removing_leaves_nothing(lab, app, lasting)
