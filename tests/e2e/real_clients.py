# SPDX-License-Identifier: BSD-2-Clause
"""Real clients as long-lived processes, which keep their pools and make one call at a time.

Each function here takes (lab, cgroup, server, method) and returns a callable. That makes one call,
and returns one line: the status, or the error as the client words it."""

import contextlib
import os
import subprocess
from pathlib import Path

from harness import helper, wait_until

CALLERS = Path(__file__).parent / "callers"
MOST_CURL_CALLS = 500


class Session:
    """A process that answers each `prompt` on its input with a line of output."""

    def __init__(self, cgroup, *command, prompt="", **options):
        self.process = cgroup.start(*command, stdin=subprocess.PIPE, stderr=subprocess.STDOUT,
                                    **options)
        self._prompt = prompt

    def _ask(self):
        print(self._prompt, file=self.process.stdin, flush=True)

    def __call__(self):
        before = len(self.process.out)
        self._ask()
        wait_until(lambda: self.process.out[before:].endswith("\n"),
                   lambda: f"`{self.process}` to answer; it said {self.process.out}",
                   timeout=60, interval=0.005)
        return self.process.out[before:].strip()


class Curl(Session):
    """curl reads its ETag file before each transfer, so a FIFO there paces one process."""

    def __init__(self, lab, cgroup, server, method):
        self._gate = lab.dir / f"curl-{cgroup.name}-{server.port}"
        os.mkfifo(self._gate)
        transfer = ["--silent", "--request", method, "--output", os.devnull, server.url,
                    "--etag-compare", self._gate,
                    "--write-out", "%{stderr}%{http_code} (%{exitcode}) %{errormsg}\n"]
        super().__init__(cgroup, "curl", *transfer, *["--next", *transfer] * MOST_CURL_CALLS)

    def __call__(self):
        return super().__call__().removesuffix(" (0)")

    def _ask(self):
        def opened():
            # It fails until curl has opened the other end.
            with contextlib.suppress(OSError):
                os.close(os.open(self._gate, os.O_WRONLY | os.O_NONBLOCK))
                return True
        self.process.wait_ready(opened, "it to ask for its next transfer")


def python(lab, cgroup, server, method, *retries):
    return Session(cgroup, "/usr/bin/python3", CALLERS / "caller.py", method, server.url, *retries)


def node(lab, cgroup, server, method):
    return Session(cgroup, "node", "--no-warnings", CALLERS / "caller.mjs", method, server.url)


def java(lab, cgroup, server, method):
    return Session(cgroup, "java", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp",
                   helper("Caller.class").parent, "Caller", method, server.url)


def go(lab, cgroup, server, method):
    return Session(cgroup, helper("go-caller"), method, server.url)


def nginx(lab, cgroup, server, method):
    """The proxy is the workload. Its user stands outside, and also reads its log."""
    lasting = "keepalive 4; keepalive_requests 1000000; keepalive_time 1d;"
    proxy = lab.nginx(cgroup=cgroup, http=f"upstream pool {{ server {server}; {lasting} }}",
                      server="location / { proxy_pass http://pool; proxy_http_version 1.1;"
                             'proxy_set_header Connection ""; }')

    def call():
        before = len(proxy.process.err)
        status = lab.outside.get(proxy, method=method)
        return " ".join([str(status), *proxy.process.err[before:].splitlines()])
    return call
