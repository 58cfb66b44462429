# SPDX-License-Identifier: BSD-2-Clause
"""`unit` and `container` against real systemd, Podman and Docker. These take over a machine's
cgroups, so the tests themselves, in guest/managers.py, run in a virtual one."""

import os
import subprocess

import pytest

from harness import NETBREAKER, ROOT

DOCKER = ROOT / "build/docker"


def unpack_docker():
    """Installing Debian's Docker would remove any other, so it is only unpacked."""
    if DOCKER.exists():
        return
    partial = DOCKER.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", "docker.io",
                    "containerd", "runc"], cwd=partial, check=True)
    for package in partial.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, partial], check=True)
        package.unlink()
    partial.rename(DOCKER)


@pytest.mark.timeout(900)
def test_real_systemd_podman_and_docker():
    unpack_docker()
    subprocess.run(
        [ROOT / "tools/vm", "--systemd", "--timeout", "800", "env", f"NETBREAKER={NETBREAKER}",
         "/usr/bin/python3", "-m", "pytest", "-v", "--durations=0", "tests/e2e/guest/managers.py"],
        cwd=ROOT, env=os.environ | {"NB_TEST_SLOWDOWN": "10"}, check=True)
