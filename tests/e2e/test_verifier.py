# SPDX-License-Identifier: BSD-2-Clause
"""Every program loads, and costs the verifier no more than verifier_budget.txt allows."""

import json
import os
import re
from pathlib import Path

import pytest

from harness import ROOT


def written_programs():
    sources = "".join(path.read_text() for path in ROOT.glob("bpf/**/*.bpf.c"))
    return set(re.findall(r'^SEC\(".*"\)\nint (\w+)\(', sources, re.MULTILINE))


def verified_instructions(lab, pid):
    """By name, for the programs that a process holds."""
    counts = {}
    for info in lab.run("sh", "-c", f"cat /proc/{pid}/fdinfo/*", check=False).stdout.split("pos:"):
        if found := re.search(r"^prog_id:\s(\d+)$.*^verified_insns:\s(\d+)$", info, re.M | re.S):
            shown = lab.run("/usr/sbin/bpftool", "--json", "prog", "show", "id", found[1])
            counts[json.loads(shown.stdout)["name"]] = int(found[2])
    return counts


@pytest.mark.main_job
def test_every_program_loads_within_its_budget(lab, app):
    budget = Path(__file__).with_name("verifier_budget.txt").read_text()
    allowed = {name: int(most) for name, most in re.findall(r"^(\w+) +(\d+)$", budget, re.M)}
    # The workload has no process, so no library is probed.
    counts = verified_instructions(lab, lab.protect(app, inspect_tls=True).pid)
    print(f"Linux {os.uname().release} verified {counts}")

    assert counts and set(counts) == written_programs()
    assert {name: count for name, count in counts.items() if count > allowed.get(name, 0)} == {}
