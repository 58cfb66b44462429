# SPDX-License-Identifier: BSD-2-Clause
"""`doctor`, on this host and on hosts made worse in one way each."""

import os
import re
from pathlib import Path

import pytest

from harness import cgroups


def verdicts(done):
    return {name: verdict for verdict, name in re.findall(r"^(ok|FAIL|WARN|skip) +(.+?)(?:  |$)",
                                                          done.stdout, re.MULTILINE)}


def doctor_after(lab, damage):
    """The damage is done in a mount namespace that only this one command has."""
    prefix = ("unshare", "--mount", "sh", "-ec", f'{damage}; exec "$@"', "-")
    return lab.netbreaker("doctor", prefix=prefix, check=False)


@pytest.mark.main_job
def test_a_good_host_passes_and_nothing_is_left_behind(lab):
    pins = os.listdir("/sys/fs/bpf")
    found = verdicts(lab.netbreaker("doctor"))
    assert set(found.values()) == {"ok"} and "trip and recover" in found
    assert os.listdir("/sys/fs/bpf") == pins
    assert not Path("/run/netbreaker").exists() and not Path("/var/lib/netbreaker").exists()
    assert not lab.outside.pids() and not any(map(Path.is_dir, lab.outside.path.iterdir()))


def test_it_passes_beside_a_daemon_that_is_switched_off_and_leaves_it_alone(lab, app):
    daemon = lab.protect(app)
    lab.netbreaker("off")
    lab.netbreaker("doctor")
    assert daemon.status()["off"] and daemon.circuits() == []


def test_it_needs_no_mounted_bpffs_and_mounts_none(lab):
    lab.run("mount", "-t", "tmpfs", "tmpfs", "/sys/fs/bpf")
    assert verdicts(lab.netbreaker("doctor"))["pinning"] == "ok"
    assert lab.run("stat", "-fc", "%T", "/sys/fs/bpf").stdout == "tmpfs\n"


def test_without_privileges_it_says_so_once_and_tries_nothing_that_needs_them(lab):
    done = lab.netbreaker("doctor", prefix=("setpriv", "--bounding-set=-all"), check=False)
    assert done.returncode == 1 and "root" in done.stdout
    found = verdicts(done)
    assert [name for name in found if found[name] == "FAIL"] == ["privileges"]
    assert found["trip and recover"] == "skip" and found["cgroup v2"] == "ok"


@pytest.mark.parametrize("check, damage, mend", [
    ("cgroup v2", f"umount -l {cgroups.mount_point()}", "cgroup2|unified"),
    ("BTF", "mount -t tmpfs tmpfs /sys/kernel/btf", "CONFIG_DEBUG_INFO_BTF"),
    ("pinning", "mount -o remount,bind,ro /sys/fs/bpf", "remount,rw"),
    ("trip and recover", f"mount -o remount,bind,ro {cgroups.mount_point()}", "cgroup"),
])
def test_a_missing_feature_fails_alone_and_names_its_mend(lab, check, damage, mend):
    done = doctor_after(lab, damage)
    assert done.returncode == 1
    assert [name for name, verdict in verdicts(done).items() if verdict == "FAIL"] == [check]
    assert re.search(mend, done.stdout.partition("FAIL")[2])


def test_a_host_without_uprobes_is_fit_for_all_but_inspect_tls(lab):
    done = doctor_after(lab, "mount -t tmpfs tmpfs /sys/bus/event_source/devices")
    assert done.returncode == 0
    assert verdicts(done)["uprobes"] == "WARN"
    assert "CONFIG_UPROBE_EVENTS" in done.stdout and "inspect_tls" in done.stdout
