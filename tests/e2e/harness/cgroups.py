# SPDX-License-Identifier: BSD-2-Clause
"""Cgroups of a test's own, and ways to act from inside one."""

import contextlib
import functools
import os
import socket
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

from .clients import Caller
from .processes import Fork, Process
from .waiting import wait_until

# It outlives pytest, even a killed one, and cleans up when its standard input closes.
JANITOR = """
read -r _
echo 1 >"$0/cgroup.kill"
for _ in $(seq 100); do find "$0" -depth -type d -delete 2>/dev/null && break; sleep 0.1; done
"""


@functools.cache
def mount_point():
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, path, kind = line.split()[:3]
        if kind == "cgroup2":
            return Path(path)
    raise AssertionError("these tests need cgroup v2, and it is not mounted")


@contextlib.contextmanager
def session():
    """Yields the directory of a new cgroup below our own."""
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    path = Path(tempfile.mkdtemp(prefix="netbreaker-test-", dir=mount_point() / own))
    path.chmod(0o755)
    with subprocess.Popen(["/bin/sh", "-c", JANITOR, path], stdin=subprocess.PIPE,
                          start_new_session=True):
        yield path


def _serve_sockets(channel):
    while request := channel.recv(12):
        try:
            with socket.socket(*struct.unpack("3i", request)) as made:
                socket.send_fds(channel, [b"\0"], [made.fileno()])
        except OSError as error:
            channel.send(bytes([error.errno]))


class Cgroup(Caller):
    """A cgroup on a host. Its processes and sockets are in both."""

    def __init__(self, path, host):
        self.path = path
        self.name = path.name
        self.host = host
        self._children = []
        self._sockets = []
        self._factory = None
        self._factory_lock = threading.Lock()
        self._inside = False
        self.create()

    def __str__(self):
        """The path as a policy names it."""
        return f"/{self.path.relative_to(mount_point())}"

    def create(self):
        self.path.mkdir(parents=True, exist_ok=True)

    def start(self, *command, **options):
        """Starts a command; `env` adds to the environment, and other options are Popen's."""
        with self.host.entered():
            self._children.append(process := Process(self, command, **options))
        return process

    def run(self, *command, check=True, input=None, timeout=60, **options):
        """Runs a command to its end, and returns a CompletedProcess with text output."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        return self.start(*command, **options).finish(check, input, timeout)

    def fork(self, function, *arguments, keep=()):
        """Runs a function in a process of its own, where every new socket is this cgroup's."""
        def inside():
            (self.path / "cgroup.procs").write_text("0")
            self._inside = True
            return function(*arguments)

        with self.host.entered():
            self._children.append(child := Fork(inside, keep))
        return child

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM, protocol=0):
        """A socket belongs for life to the cgroup that made it, so one is made there and passed
        here. It is closed when the test ends."""
        if self._inside:
            return socket.socket(family, kind, protocol)
        with self._factory_lock:
            if not self._factory:
                self._factory, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
                with theirs:
                    self.fork(_serve_sockets, theirs, keep=[theirs])
            self._factory.send(struct.pack("3i", family, kind, protocol))
            error, fds, _, _ = socket.recv_fds(self._factory, 1, 1)
            if not fds:
                raise OSError(error[0], os.strerror(error[0]))
            self._sockets.append(made := socket.socket(fileno=fds[0]))
            # The factory holds a copy until it has closed it, which its next answer proves.
            self._factory.send(struct.pack("3i", -2, 0, 0))
            self._factory.recv(1)
        return made

    def pids(self):
        return [int(pid) for pid in (self.path / "cgroup.procs").read_text().split()]

    def kill(self):
        """Ends every process here and below, and closes the sockets."""
        if self.path.exists():
            (self.path / "cgroup.kill").write_text("1")
            wait_until(lambda: "populated 0" in (self.path / "cgroup.events").read_text(),
                       f"{self} to empty", interval=0.002)
        for child in self._children:
            child.kill()
            child.wait()
        for sock in filter(None, [*self._sockets, self._factory]):
            sock.close()
        self._children, self._sockets, self._factory = [], [], None

    def remove(self):
        """As a service stops. create() brings it back."""
        self.kill()
        for directory, _, _ in os.walk(self.path, topdown=False):
            os.rmdir(directory)
