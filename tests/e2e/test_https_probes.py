# SPDX-License-Identifier: BSD-2-Clause
"""Where inspect_tls puts its probes, whom they read, and that they go again."""

import re
import shutil
from pathlib import Path

import pytest
from harness import policy, wait_until, workload
from stories import health
from tls_lab import PYTHON, SYSTEM_LIBSSL, Client, private_openssl, script  # noqa: F401

BREAKPOINT = 0xcc


def probes_in(pid, library):
    """How many bytes of a library's code are breakpoints in this process, but not in the file."""
    line = next(line for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                if " r-xp " in line and line.endswith(library.name))
    start, end, offset = (int(word, 16)
                          for word in re.match(r"(\w+)-(\w+) \S+ (\w+)", line).groups())
    with open(f"/proc/{pid}/mem", "rb") as memory:
        memory.seek(start)
        return sum(mapped == BREAKPOINT != stored for mapped, stored in
                   zip(memory.read(end - start), library.read_bytes()[offset:]))


def test_run_reads_the_very_first_request_of_a_short_lived_process(lab, tls):
    server = tls.server(503)
    curls = lab.netbreaker("run", "--set", "inspect_tls=true", "--set", "window=3 calls",
                           "--set", "open_for=60s", "--",
                           "sh", "-c", 'for i in 1 2 3 4 5; do "$@"; done', "sh",
                           *tls.curl(server.url), check=False)
    assert re.findall(r"^\d{3}$", curls.stderr, re.MULTILINE) == ["503"] * 3 + ["000"] * 2
    assert len(server.requests) == 3


def test_run_probes_a_command_that_has_openssl_built_in(lab, tls):
    server = tls.server(503)
    node = tls.make_private(shutil.which("node"))
    run = lab.start_netbreaker("run", "--set", "inspect_tls=true", "--", node, "-e",
                               f"fetch('{server.url}'); setInterval(() => 0, 1000)",
                               env={"NODE_EXTRA_CA_CERTS": tls.certificate})
    run.wait_ready(lambda: server.requests)
    lab.expect(server, failures=1, successes=0)
    run.terminate()
    run.finish()


def test_a_library_in_a_container_is_found_although_deleted_and_loaded_late(lab, app, tls):
    server = tls.server(503)
    daemon = lab.protect(app, inspect_tls=True, min_calls=10000, consecutive_failures="off")
    inside = Client(app, "unshare", "--mount", "--pid", "--fork", "sh", "-c", f"""
        mount -t tmpfs none /mnt && cp {SYSTEM_LIBSSL} /mnt && LD_LIBRARY_PATH=/mnt exec "$@"
        """, "sh", PYTHON, "-uc", f"""if True:
        import os, socket, sys
        socket.socket().close()
        print(input())
        import http.client, ssl
        os.unlink("/mnt/libssl.so.3")
        https = http.client.HTTPSConnection(*{tuple(server.address)},
            context=ssl.create_default_context(cafile="{tls.certificate}"))
        https.connect()
        for path in sys.stdin:
            https.request("GET", path.strip())
            with https.getresponse() as answer:
                print(answer.status)
        """)
    assert inside.get("started") == "started"
    daemon.wait_log("through /mnt/libssl.so.3")
    assert inside.get_many(3) == [503] * 3
    daemon.expect(server, failures=3)
    assert str(SYSTEM_LIBSSL) not in daemon.log


@pytest.mark.parametrize("destination", ["outside", "app/exempt"])
def test_a_process_outside_the_workload_is_not_read_even_on_its_socket(lab, app, tls, destination):
    server = tls.server(503)
    elsewhere = lab.cgroup(destination)
    daemon = lab.daemon(policy(workload(app, inspect_tls=True), workload(lab.cgroup("app/exempt"))))
    tls.await_probes(daemon, app)
    client = tls.client("requests", app, server)
    assert client.get() == 503
    (elsewhere.path / "cgroup.procs").write_text(str(client.process.pid))
    assert client.get_many(3) == [503] * 3
    (app.path / "cgroup.procs").write_text(str(client.process.pid))
    assert client.get("/status/200") == 200
    daemon.expect(server, failures=1, successes=1)
    assert server.connections == 1


def test_a_library_that_is_reached_by_two_mounts_counts_each_call_once(lab, app, tls):
    server = tls.server(503)
    daemon = tls.protect(app, min_calls=10000, consecutive_failures="off")
    image, empty, container = (lab.dir / name for name in ("image", "empty", "container"))
    for directory in (image, empty, container):
        directory.mkdir()
    (image / tls.libssl.name).hardlink_to(tls.libssl)
    lab.run("mount", "-t", "overlay", "-o", f"lowerdir={image}:{empty}", "overlay", container)
    client = tls.client("requests", app, server, env={"LD_LIBRARY_PATH": container})
    assert client.get() == 503
    daemon.wait_log(f"through {container}")
    assert client.get_many(4) == [503] * 4
    daemon.expect(server, failures=5, successes=0, unfollowed=0)


def test_no_probe_is_a_return_probe(lab, app, tls):
    daemon = tls.protect(app)
    kinds = re.findall(rf"^pid {daemon.pid} .*: prog_id \d+ +(\w+)",
                       lab.run("/usr/sbin/bpftool", "perf", "show").stdout, re.MULTILINE)
    assert set(kinds) == {"uprobe"}


@pytest.mark.parametrize("ending", ["reload", "stop", "kill"])
def test_the_probes_go_when_they_are_no_longer_wanted(app, tls, ending):
    bystander = tls.nginx()
    daemon = tls.protect(app)
    assert probes_in(bystander.process.pid, tls.libssl) >= 8
    if ending == "reload":
        daemon.reload(policy(workload(app)))
    else:
        getattr(daemon, ending)()
    wait_until(lambda: not probes_in(bystander.process.pid, tls.libssl), "the probes to go")


def test_the_probes_leave_a_library_that_is_overwritten(lab, app, tls):
    bystander = tls.nginx()
    tls.protect(app)
    assert probes_in(bystander.process.pid, tls.libssl)
    bystander.pause()
    shutil.copyfile(shutil.copy(tls.libssl, lab.dir / "newer"), tls.libssl)
    newcomer = tls.nginx()
    wait_until(lambda: not probes_in(newcomer.process.pid, tls.libssl), "the probes to go")


def test_a_full_table_of_sessions_is_reported_and_a_departed_workload_keeps_none(lab, app, tls):
    server, departing = tls.server(503), lab.cgroup("departing")
    staying, limits = workload(app, inspect_tls=True), {"connections": 16}
    daemon = lab.daemon(policy(staying, workload(departing, inspect_tls=True), limits=limits))
    tls.await_probes(daemon, app)
    pool = departing.start(*script(tls, server, """
        pool = [connect() for _ in range(5)]
        print("connected", flush=True)
        time.sleep(600)
        """))
    pool.wait_ready(lambda: pool.out)
    wait_until(lambda: health(daemon)["faults"]["connections_full"] == 1, "the fault to show")

    daemon.reload(policy(staying, limits=limits))
    departing.kill()

    assert app.run(*tls.curl(server.url)).stderr == "503\n"
    daemon.expect(server, workload="app", failures=1)
