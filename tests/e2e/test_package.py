# SPDX-License-Identifier: BSD-2-Clause
"""What `make install` and `make deb` deliver, built from a checkout that has never been built."""

import os
import shutil
import subprocess

import pytest

from harness import ROOT, SLOWDOWN, product
from installed import do_the_main_job


@pytest.fixture
def checkout(tmp_path):
    ignored = [line.rstrip("/") for line in (ROOT / ".gitignore").read_text().split()]
    return shutil.copytree(ROOT, tmp_path / "checkout",
                           ignore=shutil.ignore_patterns(".git", *ignored))


def run(*command, **options):
    """Outside any make that started the tests, whose variables would otherwise be inherited."""
    env = {"PATH": os.environ["PATH"], "HOME": os.path.expanduser("~"), **options.pop("env", {})}
    done = subprocess.run(command, env=env, text=True, capture_output=True, **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-8000:]}{done.stderr[-4000:]}"
    return done.stdout


def files_below(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


@pytest.mark.timeout(600)
def test_make_install_gives_a_binary_that_needs_no_checkout(checkout, lab, tmp_path, monkeypatch):
    prefix = tmp_path / "prefix"
    run("make", "install", f"PREFIX={prefix}", cwd=checkout)
    assert files_below(prefix) >= {
        "bin/netbreaker", "lib/systemd/system/netbreaker.service",
        "share/man/man8/netbreaker.8", "share/man/man5/netbreaker-policy.5",
        "share/bash-completion/completions/netbreaker", "share/doc/netbreaker/operating.md",
        "share/doc/netbreaker/examples/policy.yaml"}
    run("systemd-analyze", "verify", "--man=no", prefix / "lib/systemd/system/netbreaker.service")
    checkout = checkout.rename(tmp_path / "moved")

    monkeypatch.setattr(product, "NETBREAKER", prefix / "bin/netbreaker")
    lab.netbreaker("check", prefix / "share/doc/netbreaker/examples/policy.yaml", cwd="/")
    app = lab.cgroup("app")
    daemon = lab.daemon(product.policy(product.workload(app, min_calls=5, open_for="1s")), cwd="/")
    do_the_main_job(lab, app, lab.http_server())
    daemon.stop()

    run("make", "uninstall", f"PREFIX={prefix}", cwd=checkout)
    assert files_below(prefix) == set()


@pytest.mark.timeout(1200)
def test_the_debian_package_passes_lintian_and_works_under_systemd(checkout):
    run("make", "deb", cwd=checkout)
    [package] = checkout.glob("build/*.deb")
    run("lintian", "--fail-on", "error,warning", package)
    run(ROOT / "tools/vm", "--systemd", "--timeout", "900", "--",
        "/usr/bin/python3", "-m", "pytest", "-q", "tests/e2e/in_vm/package.py", cwd=ROOT,
        env={"NB_PACKAGE": package, "NB_TEST_SLOWDOWN": str(10 * SLOWDOWN)})
