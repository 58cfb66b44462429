# SPDX-License-Identifier: BSD-2-Clause
"""The processes of a test: commands, and forked Python functions."""

import itertools
import os
import pickle
import shlex
import signal
import subprocess
import traceback
from pathlib import Path

from .namespaces import SCRATCH
from .waiting import PATIENCE_S, scaled, wait_until

_serial = itertools.count()


class Process(subprocess.Popen):
    """A command in a cgroup. Its output goes to files, so it never blocks on a full pipe."""

    def __init__(self, cgroup, command, env=None, **options):
        self.command = [str(word) for word in command]
        self._out = SCRATCH / f"{next(_serial)}.out"
        self._err = self._out.with_suffix(".err")
        joining = ["/bin/sh", "-c", 'echo 0 >"$0" && exec "$@"', cgroup.path / "cgroup.procs"]
        # A proxy in the developer's environment would take the calls that tests count.
        inherited = {name: value for name, value in os.environ.items()
                     if not name.lower().endswith("_proxy") and not name.startswith("SUDO_")}
        with self._out.open("w") as out, self._err.open("w") as err:
            defaults = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, "text": True}
            super().__init__(joining + self.command, env=inherited | (env or {}),
                             **defaults | options)

    def __str__(self):
        return shlex.join(self.command)

    @property
    def out(self):
        return self._out.read_text(errors="replace")

    @property
    def err(self):
        return self._err.read_text(errors="replace")

    def finish(self, check=False, input=None, timeout=4 * PATIENCE_S):
        """Waits for the end, and returns a CompletedProcess."""
        self.communicate(input, timeout=scaled(timeout))
        assert not (check and self.returncode), f"`{self}` exited {self.returncode}:\n{self.err}"
        return subprocess.CompletedProcess(self.command, self.returncode, self.out, self.err)

    def wait_ready(self, condition, what="it to be ready", timeout=2 * PATIENCE_S):
        """Like wait_until(), but fails at once, with what the process said, if it exits."""
        def ready():
            assert self.poll() is None, f"`{self}` exited {self.returncode}:\n{self.out}{self.err}"
            return condition()
        return wait_until(ready, lambda: f"`{self}`: {what}\n{self.err}", timeout)

    def pause(self):
        """SIGSTOP, and waits until it has taken effect."""
        self.send_signal(signal.SIGSTOP)
        wait_until(lambda: self._stat()[0] == "T", "the process to stop")

    def resume(self):
        self.send_signal(signal.SIGCONT)

    def cpu_seconds(self):
        return sum(map(int, self._stat()[11:13])) / os.sysconf("SC_CLK_TCK")

    def _stat(self):
        return Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()


def _drop_inherited_files(keep):
    """A copy of a socket would keep its connection open. The numbers stay taken, since Python
    objects still own them."""
    null = os.open(os.devnull, os.O_RDWR)
    for fd in map(int, os.listdir("/proc/self/fd")):
        if fd > 2 and fd not in keep:
            os.dup2(null, fd)


class Fork:
    """A function that runs in a forked process. Of the open files it has only those in `keep`."""

    def __init__(self, function, keep=()):
        self._result = SCRATCH / f"{next(_serial)}.result"
        self._reaped = False
        started, starting = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                _drop_inherited_files([file.fileno() for file in keep])
                self._result.write_bytes(pickle.dumps((None, function())))
            except BaseException:
                self._result.write_bytes(pickle.dumps((traceback.format_exc(), None)))
            finally:
                os._exit(0)
        os.close(starting)
        os.read(started, 1)  # ends once the child has let go of our files
        os.close(started)

    def done(self):
        self._reaped = self._reaped or os.waitpid(self.pid, os.WNOHANG)[0] != 0
        return self._reaped

    def result(self, timeout=4 * PATIENCE_S):
        wait_until(self.done, "the forked function to return", timeout)
        error, value = pickle.loads(self._result.read_bytes())
        assert error is None, f"the forked function failed:\n{error}"
        return value

    def kill(self):
        if not self.done():
            os.kill(self.pid, signal.SIGKILL)
            self.wait()

    def wait(self):
        wait_until(self.done, "the forked process to end", interval=0.002)
