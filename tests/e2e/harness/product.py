# SPDX-License-Identifier: BSD-2-Clause
"""netbreaker itself: its binary, its policies and a running daemon."""

import json
import os
import re
import signal
from pathlib import Path

import yaml

from .waiting import PATIENCE_S, wait_until

ROOT = Path(__file__).resolve().parents[3]
NETBREAKER = Path(os.environ.get("NETBREAKER", ROOT / "build/netbreaker")).resolve()
POLICY_PATH = Path("/etc/netbreaker/policy.yaml")
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")


def helper(name):
    """The path of what `make e2e-helpers` builds from tests/e2e/helpers/."""
    path = ROOT / "build/tests/e2e/helpers" / name
    assert path.exists(), f"{path} is missing: run `make e2e-helpers`"
    return path


def workload(cgroup, name=None, **keys):
    return {"name": name or cgroup.name, "cgroup": cgroup, **keys}


def policy(*workloads, **top_level):
    return {**top_level, "workloads": list(workloads)}


def _plain(value):
    """Servers, addresses and cgroups stand in a policy as their text."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if isinstance(value, (int, float)) else str(value)


def write_policy(content, path=POLICY_PATH):
    """`content` is text or a dict. The file appears whole, as an editor would save it."""
    text = content if isinstance(content, str) else yaml.safe_dump(_plain(content), sort_keys=False)
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".new").write_text(text)
    return path.with_suffix(".new").rename(path)


class Status:
    """Look-ups in `status --json`, which covers the daemon and every `run` of the test."""

    def __init__(self, lab):
        self._lab = lab

    def status(self):
        return json.loads(self._lab.netbreaker("status", "--json").stdout)

    def circuits(self, to=None, **fields):
        """The circuits to this destination, whose fields (workload=, rule=) have these values."""
        if to is not None:
            fields["destination"] = str(to)
        return [circuit for circuit in self.status()["circuits"]
                if all(circuit.get(name) == value for name, value in fields.items())]

    def circuit(self, to=None, **fields):
        """The one such circuit, as soon as it is listed."""
        found = wait_until(lambda: self.circuits(to, **fields), f"a circuit to {to} {fields}")
        assert len(found) == 1, f"several circuits match: {found}"
        return found[0]

    def state(self, to=None, **fields):
        return self.circuit(to, **fields)["state"]

    def expect(self, to=None, timeout=PATIENCE_S, **fields):
        """Waits for a circuit with these values, and returns it. A value may be a predicate."""
        seen = []

        def matches(circuit):
            return all(want(circuit.get(name)) if callable(want) else circuit.get(name) == want
                       for name, want in fields.items())

        def look():
            seen[:] = self.circuits(to)
            return next(filter(matches, seen), None)

        return wait_until(look, lambda: f"{fields} on {to}; last saw {json.dumps(seen)}", timeout,
                          interval=0.04)


class Daemon(Status):
    """Unless a test calls kill(), the daemon must live to its end and then exit cleanly."""

    def __init__(self, lab, arguments, **options):
        super().__init__(lab)
        self.process = lab.start_netbreaker("daemon", *arguments, **options)
        self.pid = self.process.pid
        self.pause, self.resume = self.process.pause, self.process.resume
        self.signal = self.process.send_signal
        self.ended = False

    def wait_ready(self):
        try:
            self.process.wait_ready(
                lambda: self._lab.netbreaker("status", check=False).returncode == 0)
        finally:
            self.ended = self.process.poll() is not None
        return self

    @property
    def log(self):
        return self.process.err

    def wait_log(self, pattern):
        return wait_until(lambda: re.search(pattern, self.log), f"/{pattern}/ in the log")

    def reload(self, content, check=True):
        write_policy(content)
        return self._lab.netbreaker("reload", check=check)

    def kill(self):
        self.ended = True
        self.process.kill()
        self.process.wait()

    def stop(self):
        if not self.ended:
            self.ended = True
            self.resume()
            self.signal(signal.SIGTERM)
            self.process.finish(check=True)
