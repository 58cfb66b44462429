# SPDX-License-Identifier: BSD-2-Clause
"""`check`, and the files that the daemon will not start on."""

import os
import re

import pytest
import yaml

from harness import NETBREAKER, ROOT, policy, workload

NOBODY = 65534


def test_check_needs_no_root_and_prints_the_effective_policy(lab, app):
    path = lab.write_policy(policy(workload(app, open_for="2m"), defaults={"probes": 2}), "p.yaml")
    copy = lab.dir / "netbreaker"
    lab.run("install", NETBREAKER, copy)

    done = lab.run("setpriv", f"--reuid={NOBODY}", copy, "check", path)

    rule, = yaml.safe_load(done.stdout)["workloads"][0]["rules"]
    assert (rule["to"], rule["probes"], rule["open_for_max"]) == (["any"], 2, "2m")


def test_a_bad_file_gets_its_place_and_cause_on_stderr_alone(lab):
    path = lab.write_policy("rules:\n  - to: any\n    open_fro: 5s\n", "p.yaml")

    done = lab.netbreaker("check", path, check=False)

    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == (f"{path}:3:5: unknown key 'open_fro' in a rule; "
                           "did you mean 'open_for'?\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(lab, encoding):
    clean = lab.write_policy("defaults:\n  mode: observe\n", "clean.yaml")
    saved = lab.dir / "saved.yaml"
    saved.write_bytes("defaults:\r\n  mode: Observe\r\n".encode(encoding))

    assert lab.netbreaker("check", saved).stdout == lab.netbreaker("check", clean).stdout


def test_endless_input_is_refused(lab):
    assert "larger than 16 MiB" in lab.netbreaker("check", "/dev/zero", check=False).stderr


@pytest.mark.parametrize("page", ["policy.md", "migrating.md"])
def test_the_examples_of_the_manual_are_valid(lab, page):
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)

    assert examples
    for example in examples:
        lab.netbreaker("check", lab.write_policy(example, "example.yaml"))


def test_the_manual_has_a_row_for_every_key(lab):
    path = lab.write_policy({"defaults": {"slow_call": "1s", "rate_limit": "1/s"}}, "p.yaml")
    effective = yaml.safe_load(lab.netbreaker("check", path).stdout)
    rows = re.findall(r"^\| `(\w+)`", (ROOT / "docs/policy.md").read_text(), re.M)

    assert {*effective["rules"][0], *effective["limits"]} - set(rows) == {"name", "to"}


@pytest.mark.parametrize("expose, cause", [
    (lambda path: path.chmod(0o666), "policy.yaml is writable by everyone"),
    (lambda path: os.chown(path, NOBODY, 0), f"policy.yaml belongs to user {NOBODY}"),
    (lambda path: path.parent.chmod(0o775), "netbreaker is writable by its group"),
    (lambda path: os.chown(path.parent, NOBODY, 0), f"netbreaker belongs to user {NOBODY}"),
])
def test_the_daemon_refuses_a_file_that_others_can_change(lab, app, expose, cause):
    daemon = lab.protect(app)
    expose(lab.write_policy(policy(workload(app))))

    reloaded = lab.netbreaker("reload", check=False)
    daemon.stop()
    started = lab.netbreaker("daemon", check=False)

    assert (reloaded.returncode, started.returncode) == (1, 1)
    assert cause in reloaded.stderr and cause in started.stderr


def test_the_daemon_refuses_a_file_for_run(lab):
    lab.write_policy({"rules": [{"to": "any"}]})

    done = lab.netbreaker("daemon", check=False)

    assert done.returncode == 1 and "are for `netbreaker run`" in done.stderr
