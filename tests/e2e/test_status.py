# SPDX-License-Identifier: BSD-2-Clause
"""`status`, and the control socket behind it."""

import json
import os
import re
import socket
import stat

from harness import NETBREAKER, REJECTED, Stopwatch, policy, scaled, wait_until, workload

SOCKET = "/run/netbreaker/daemon.sock"
HOSTILE = 'a"b\\c\x1b[2J\u009b'


def control_socket(lab):
    sock = lab.enter_context(socket.socket(socket.AF_UNIX))
    sock.settimeout(scaled(15))
    sock.connect(SOCKET)
    return sock


def start_run(lab):
    run = lab.start_netbreaker("run", "--", "sleep", "600")
    wait_until(lambda: os.path.exists(f"/run/netbreaker/run-{run.pid}.sock"), "run to listen")
    return run


def test_with_nothing_running_every_view_exits_3(lab):
    for command in [], ["status"], ["reload"], ["suggest"], ["top"], ["explain", "10.0.0.1"]:
        result = lab.netbreaker(*command, check=False)
        assert (result.returncode, "running" in result.stderr) == (3, True), command
    assert json.loads(lab.netbreaker("status", "--json", check=False).stdout)["circuits"] == []


def test_the_table_puts_the_open_circuit_first_and_says_what_is_not_protected(lab, app):
    good, bad = lab.http_server(200), lab.http_server(503)
    rules = [{"name": "web", "to": [good, bad]}, {"name": "idle", "to": "192.0.2.1:80"}]
    daemon = lab.daemon(policy(workload(app, min_calls=5, open_for="1m", rules=rules),
                               {"name": "ghost", "cgroup": f"{lab.root}/ghost"}))
    app.get_many(30, good)
    app.get_many(5, bad)
    daemon.expect(bad, state="open")
    assert app.get_many(2, bad) == [REJECTED] * 2
    daemon.expect(bad, rejected_by_reason={"open": 2}, failures_by_reason={"http_status": 5})

    table = lab.netbreaker().stdout
    rows = [line.split()[:9] for line in table.splitlines() if re.match(r"app +web", line)]
    assert rows == [["app", "web", str(bad), "open", "0", "5", "0", "0", "2"],
                    ["app", "web", str(good), "closed", "30", "0", "0", "0", "0"]]
    assert "5 of 5 calls failed" in table
    assert "workload ghost is not protected" in table
    assert "rule app/idle has matched no call" in table
    assert "app/web has matched" not in table


def test_a_hung_daemon_is_named_and_hides_no_run(lab, app):
    daemon = lab.protect(app)
    run = start_run(lab)
    daemon.pause()

    watch = Stopwatch()
    result = lab.netbreaker("status", "--json", check=False)
    assert watch.seconds < scaled(8)
    assert result.returncode == 1
    assert "the daemon did not answer" in result.stderr
    processes = json.loads(result.stdout)["processes"]
    assert [(each["process"], each.get("pid")) for each in processes] == [
        ("daemon", None), (f"run-{run.pid}", run.pid)]


def test_a_dead_daemon_is_named_and_its_socket_is_replaced(lab, app):
    lab.protect(app).kill()
    result = lab.netbreaker("status", check=False)
    assert (result.returncode, "the daemon has died" in result.stderr) == (3, True)

    daemon = lab.daemon()
    assert daemon.status()["processes"][0]["pid"] == daemon.pid


def test_another_release_is_told_apart(lab):
    os.makedirs(os.path.dirname(SOCKET), exist_ok=True)
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(SOCKET)
        other.listen()
        status = lab.start_netbreaker("status")
        with other.accept()[0] as peer:
            peer.recv(4096)
            peer.sendall(b"another stamp, and whatever follows it")
    result = status.finish()
    assert (result.returncode, "another version" in result.stderr) == (1, True)


def test_only_root_is_served(lab, app):
    lab.protect(app)
    assert stat.S_IMODE(os.stat(SOCKET).st_mode) == 0o600
    copy = lab.dir / "netbreaker"
    copy.write_bytes(NETBREAKER.read_bytes())
    copy.chmod(0o755)
    result = lab.run("setpriv", "--reuid=65534", copy, "status", check=False)
    assert result.returncode == 1
    assert result.stderr == "netbreaker: only root may use this command; run it with sudo\n"

    def ask_as(uid):
        with socket.socket(socket.AF_UNIX) as sock:
            os.seteuid(uid)
            sock.connect(SOCKET)
            os.seteuid(0)
            try:
                sock.sendall(bytes(8))
                return len(sock.recv(4096))
            except ConnectionError:
                return 0

    os.chmod(os.path.dirname(SOCKET), 0o755)
    os.chmod(SOCKET, 0o666)
    assert lab.outside.fork(ask_as, 0).result() > 0
    assert lab.outside.fork(ask_as, 65534).result() == 0


def test_stalled_clients_stop_neither_a_trip_nor_status_and_are_dropped(lab, app):
    server, metrics = lab.http_server(503), lab.local.unused_address()
    daemon = lab.daemon(policy(workload(app, min_calls=5, open_for="1m")), "--metrics", metrics)
    descriptors = len(os.listdir(f"/proc/{daemon.pid}/fd"))
    stalled = [control_socket(lab) for _ in range(100)]
    stalled += [lab.outside.connect(metrics) for _ in range(100)]
    stalled[99].sendall(b"abc")
    stalled[-1].sendall(b"GET /metrics HTTP/1.1\r\nHost")

    assert app.get_many(5, server) == [503] * 5
    wait_until(lambda: app.get(server) == REJECTED, "a rejection", timeout=2)
    daemon.expect(server, state="open")
    assert lab.outside.get(metrics, "/metrics") == 200
    assert len(os.listdir(f"/proc/{daemon.pid}/fd")) <= descriptors + 2 * 32
    assert (stalled[99].recv(1), stalled[-1].recv(1)) == (b"", b"")


def test_a_hostile_cgroup_name_stays_text_everywhere(lab):
    replica = lab.cgroup(f"pool/{HOSTILE}")
    server, metrics = lab.http_server(503), lab.local.unused_address()
    daemon = lab.daemon(policy({"name": "pool", "cgroup": f"{lab.root}/pool/*", "min_calls": 5,
                                "open_for": "1m"}), "--metrics", metrics)
    replica.get_many(5, server)
    assert daemon.expect(server, state="open")["instance"].endswith(HOSTILE)

    daemon.wait_log("5 of 5")
    page = lab.run("curl", "-sSf", f"{metrics.url}/metrics").stdout
    lab.run("promtool", "check", "metrics", input=page)
    for text in (lab.netbreaker("status").stdout, lab.netbreaker("status", "--json").stdout,
                 lab.netbreaker("explain", server).stdout, page, daemon.log):
        assert "[2J" in text
        assert not re.search("[\x1b\x9b]", text)


def test_a_refused_reload_is_reported_until_one_succeeds(lab, app):
    daemon = lab.protect(app)
    result = daemon.reload(policy(workload(app, open_four="1s")), check=False)
    assert result.returncode == 1
    assert re.search(r"policy.yaml:\d+:\d+: .*open_four", result.stderr)
    assert "the latest reload failed" in lab.netbreaker("status").stdout

    daemon.reload(policy(workload(app, name="renamed")))
    status = daemon.status()
    assert [each["name"] for each in status["workloads"]] == ["renamed"]
    assert status["processes"][0]["reload_error"] is None
