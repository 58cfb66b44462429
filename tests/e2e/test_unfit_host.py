# SPDX-License-Identifier: BSD-2-Clause
"""On a host that lacks something, one sentence says what to do; what can be mended is."""

import pytest

from harness import REJECTED, policy, workload
from stories import TRIPS, trip


def after(script):
    """A prefix that first changes the mounts, for this one command."""
    return ["unshare", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh"]


@pytest.mark.parametrize("command, status", [(["daemon"], 1), (["run", "--", "echo", "ran"], 125)],
                         ids=["daemon", "run"])
@pytest.mark.parametrize("prefix, words", [
    (["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"], ["root"]),
    (["setpriv", "--bounding-set=-all"], ["CAP_"]),
    (after("umount --all --lazy --types cgroup2"), ["cgroup v2", "mount"]),
    (after("mount -t tmpfs none /sys/kernel/btf"), ["BTF", "CONFIG_DEBUG_INFO_BTF"]),
    (["unshare", "--time", "--monotonic=1000"], ["time namespace"]),
], ids=["not root", "no capabilities", "no cgroup v2", "no BTF", "shifted clock"])
def test_what_is_missing_is_said_in_one_line(lab, app, command, status, prefix, words):
    lab.write_policy(policy(workload(app)))

    done = lab.netbreaker(*command, prefix=prefix, check=False)

    assert (done.returncode, done.stdout) == (status, "")
    line, = done.stderr.splitlines()
    assert all(word in line for word in words), line


def test_the_daemon_mounts_bpffs_if_it_is_missing(lab, app):
    server = lab.http_server()
    while lab.run("umount", "/sys/fs/bpf", check=False).returncode == 0:
        pass

    trip(app, lab.protect(app, **TRIPS), server)

    assert app.get(server) == REJECTED
    assert lab.run("stat", "-fc%T", "/sys/fs/bpf/netbreaker").stdout == "bpf_fs\n"


def test_the_daemon_names_a_policy_file_that_is_missing(lab):
    done = lab.netbreaker("daemon", check=False)

    assert done.returncode == 1 and "/etc/netbreaker/policy.yaml" in done.stderr


def test_version_and_help_need_nothing(lab):
    assert lab.netbreaker("--version").stdout.startswith("netbreaker ")
    listed = lab.netbreaker("--help").stdout.split()
    for command in ("run", "daemon", "status", "check", "off", "on", "cleanup"):
        assert command in listed
        assert lab.netbreaker(command, "--help").stdout.startswith(f"Usage: netbreaker {command}")
