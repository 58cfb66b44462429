# SPDX-License-Identifier: BSD-2-Clause
"""The network and mount namespaces that keep a test away from its host and from other tests."""

import contextlib
import ctypes
import os
import shutil
import subprocess
from pathlib import Path

CLONE_FS, CLONE_NEWNS, CLONE_NEWNET = 0x200, 0x20000, 0x40000000
MS_REC, MS_PRIVATE = 0x4000, 0x40000
SCRATCH = Path("/run/test")

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name, *arguments):
    if getattr(_libc, name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{name}{arguments}: {os.strerror(ctypes.get_errno())}")


def mount(kind, target, options="", flags=0):
    _call("mount", kind.encode(), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags),
          options.encode())


@contextlib.contextmanager
def _returning_to(kind):
    """Whichever namespace of this kind the thread enters meanwhile, it comes back."""
    with open(f"/proc/thread-self/ns/{kind}") as home:
        try:
            yield
        finally:
            # setns() refuses a thread that shares its root directory with another.
            _call("unshare", CLONE_FS)
            _call("setns", home.fileno(), 0)


def _unshare_network():
    _call("unshare", CLONE_NEWNET)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def new_network():
    """Returns an open file that keeps a new network namespace alive."""
    with _returning_to("net"):
        _unshare_network()
        return open("/proc/thread-self/ns/net")


@contextlib.contextmanager
def in_network(namespace):
    with _returning_to("net"):
        _call("setns", namespace.fileno(), CLONE_NEWNET)
        yield


def _overlay(directory):
    """Makes writes below `directory` private, and hides the host's netbreaker files there."""
    layers = Path("/run/overlays", directory.name)
    for layer in ("upper", "work"):
        (layers / layer).mkdir(parents=True)
    mount("overlay", directory,
          f"lowerdir={directory},upperdir={layers}/upper,workdir={layers}/work")
    shutil.rmtree(directory / "netbreaker", ignore_errors=True)


@contextlib.contextmanager
def private():
    """Moves this thread, and so all that it starts, to a world that vanishes afterwards."""
    with contextlib.chdir("."), _returning_to("net"), _returning_to("mnt"):
        os.umask(0o022)
        _unshare_network()
        _call("unshare", CLONE_NEWNS)
        mount("none", "/", flags=MS_REC | MS_PRIVATE)
        mount("tmpfs", "/run", "mode=755")
        mount("tmpfs", "/dev/shm")
        mount("bpf", "/sys/fs/bpf", "mode=700")
        _overlay(Path("/etc"))
        _overlay(Path("/var/lib"))
        SCRATCH.mkdir()
        yield
