# SPDX-License-Identifier: BSD-2-Clause
"""What the daemon may do, who may reach it, and what it tells a service manager."""

import signal
import socket
from pathlib import Path

from harness import policy, scaled, workload
from installed import assert_least_privilege


def test_every_thread_of_the_daemon_keeps_only_the_capabilities_it_needs(lab, app):
    assert_least_privilege(lab.protect(app).pid)


def test_metrics_can_still_have_a_low_port(lab, app):
    daemon = lab.daemon(policy(workload(app)), "--metrics", "127.0.0.1:80")
    assert "netbreaker_" in lab.run("curl", "-sf", "http://127.0.0.1/metrics").stdout
    assert_least_privilege(daemon.pid)


def test_sockets_and_pins_are_roots_whatever_the_umask(lab, app):
    lab.daemon(policy(workload(app)), umask=0)
    for top in map(Path, ("/run/netbreaker", "/sys/fs/bpf/netbreaker")):
        assert list(top.iterdir())
        for path in (top, *top.rglob("*")):
            forbidden = 0o022 if path.is_dir() else 0o077
            assert (path.stat().st_uid, path.stat().st_mode & forbidden) == (0, 0), path


def test_the_service_manager_hears_of_start_life_reload_and_stop(lab, app):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(lab.dir / "notify"))
        manager.settimeout(scaled(15))

        def hear(line):
            assert any(line in manager.recv(4096).decode().split("\n") for _ in range(30))

        daemon = lab.daemon(policy(workload(app)), wait=False,
                            env={"NOTIFY_SOCKET": manager.getsockname()})
        hear("READY=1")
        assert daemon.status()["workloads"][0]["attached"]
        hear("WATCHDOG=1")
        daemon.signal(signal.SIGHUP)
        hear("RELOADING=1")
        hear("READY=1")
        daemon.stop()
        hear("STOPPING=1")
