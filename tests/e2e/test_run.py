# SPDX-License-Identifier: BSD-2-Clause
"""`netbreaker run`: one command, protected with no daemon or set-up."""

import os
import pty
import pwd
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness import NETBREAKER, REJECTED, scaled, wait_until
from stories import TRIPS, expect_counts, trip

OWN_FAILURE = 125
SETTINGS = [word for key, value in TRIPS.items() for word in ("--set", f"{key}={value}")]
NOBODY = pwd.getpwnam("nobody")


class Shell:
    """A shell under `run` that makes a call with curl whenever the test asks."""

    def __init__(self, lab, *options, **where):
        self.process = lab.start_netbreaker(
            "run", *options, "--", "sh", "-c",
            'echo ready; while read -r url; do curl -qso/dev/null -w"%{http_code}\\n" $url; done;'
            "exit 0", stdin=subprocess.PIPE, **where)
        self.process.wait_ready(lambda: self.process.out)

    def get(self, to, path="/"):
        before = len(self.process.out)
        print(to.url + path, file=self.process.stdin, flush=True)
        status = int(self.process.wait_ready(lambda: self.process.out[before:]))
        return status or REJECTED

    def get_many(self, count, to, path="/"):
        return [self.get(to, path) for _ in range(count)]


def run(lab, *arguments, **options):
    return lab.netbreaker("run", *arguments, check=False, **options)


def children_of(cgroup):
    return [path for path in cgroup.path.iterdir() if path.is_dir()]


@pytest.mark.main_job
def test_a_commands_children_are_protected_and_it_is_told_what_happened(lab):
    server = lab.http_server()
    shell = Shell(lab, *SETTINGS)

    trip(shell, lab, server)
    assert shell.get_many(3, server) == [REJECTED] * 3
    assert lab.outside.get(server) == 200

    done = shell.process.finish(check=True)
    transition, *_, summary = [line for line in done.stderr.splitlines() if str(server) in line]
    assert "open" in transition.lower() and "503" in transition
    assert "3 " in summary and "rejected" in summary


def test_the_very_first_call_is_counted(lab):
    server = lab.http_server(503)
    script = f"curl -qs {server.url}; sleep {scaled(0.5)}; curl -qs {server.url}"

    done = run(lab, "--set", "min_calls=1", "--set", "open_for=10m", "--", "sh", "-c", script)

    assert (done.returncode, len(server.requests)) == (7, 1)


def test_standard_streams_arguments_and_environment_pass_through_untouched(lab):
    process = lab.start_netbreaker(
        "run", "--", "sh", "-c", 'cat; printf "%s|" "$@" "$COLOUR" "$PWD"; echo oops >&2', "sh",
        "--set", "a b", "", stdin=subprocess.PIPE, env={"COLOUR": "red"}, cwd=lab.dir)

    done = process.finish(check=True, input="in\n")

    assert (done.stdout, done.stderr) == (f"in\n--set|a b||red|{lab.dir}|", "oops\n")


@pytest.mark.parametrize("probe", [["ls", "/proc/self/fd"],
                                   ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"],
                                   ["cat", "/proc/self/limits"], ["sh", "-c", "umask; nice"]],
                         ids=["descriptors", "signals", "limits", "umask and priority"])
def test_the_command_inherits_nothing_of_ours(lab, probe):
    modest = ["prlimit", "--nofile=1024:"]

    assert run(lab, "--", *probe, prefix=modest).stdout == lab.run(*modest, *probe).stdout


@pytest.mark.parametrize("status", [0, 1, 42, 255])
def test_the_exit_status_is_the_commands(lab, status):
    assert run(lab, "--", "sh", "-c", f"exit {status}").returncode == status


def test_a_command_that_a_signal_kills_is_reported_as_a_shell_would(lab):
    done = run(lab, "--", "sh", "-c", "kill -KILL $$")

    assert done.returncode in (128 + signal.SIGKILL, -signal.SIGKILL)


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2"])
def test_signals_reach_the_command(lab, name):
    process = lab.start_netbreaker(
        "run", "--", "sh", "-c", f"trap 'exit 33' {name}; echo ready; while :; do sleep 0.05; done",
        prefix=["env", "--default-signal"])
    process.wait_ready(lambda: process.out)

    process.send_signal(signal.Signals[f"SIG{name}"])

    assert process.finish().returncode == 33


def test_on_a_terminal_the_command_reads_input_and_gets_ctrl_c_once(lab):
    script = ("import signal, time\n"
              "seen = []\n"
              "signal.signal(signal.SIGINT, lambda *_: seen.append(1))\n"
              "print('hello', input(), flush=True)\n"
              "while not seen: time.sleep(0.001)\n"
              "time.sleep(0.5)\n"
              "print('interrupts:', len(seen))")
    ours, theirs = (lab.enter_context(open(fd, "r+b", buffering=0)) for fd in pty.openpty())
    process = lab.start_netbreaker("run", "--", "/usr/bin/python3", "-c", script,
                                   prefix=["setsid", "--ctty"], stdin=theirs, stdout=theirs)
    screen = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(ours.read(1000))
        return text in screen

    ours.write(b"you\n")
    wait_until(lambda: shows(b"hello you"), lambda: bytes(screen))
    ours.write(b"\x03")

    process.finish(check=True)
    wait_until(lambda: shows(b"interrupts: 1"), lambda: bytes(screen))


@pytest.mark.parametrize("arguments, cause", [
    (["--set", "min_cals=3"], "min_calls"),
    (["--set", "open_for=5"], "open_for"),
    (["--set", "probes"], "probes"),
    (["-c", "/etc/missing.yaml"], "/etc/missing.yaml"),
    (["--user", "no-such-user"], "no-such-user"),
    (["--frobnicate"], "--frobnicate"),
])
def test_our_own_failure_is_125_and_the_command_does_not_run(lab, arguments, cause):
    done = run(lab, *arguments, "--", "echo", "ran")

    assert (done.returncode, done.stdout) == (OWN_FAILURE, "")
    assert cause in done.stderr


@pytest.mark.parametrize("command, status", [("/no/such/program", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_start_is_named(lab, app, command, status):
    done = run(lab, "--", command, cgroup=app)

    assert done.returncode == status and command in done.stderr
    assert children_of(app) == []


@pytest.mark.parametrize("options, env", [
    (["--user", "nobody"], {}),
    (["--user", str(NOBODY.pw_uid)], {}),
    ([], {"SUDO_USER": "nobody", "SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}),
], ids=["name", "number", "sudo"])
def test_the_command_runs_as_the_user_with_none_of_our_privileges(lab, options, env):
    status = run(lab, *options, "--", "cat", "/proc/self/status", env=env).stdout
    fields = {name: values for name, *values in map(str.split, status.splitlines())}

    assert fields["Uid:"] == [str(NOBODY.pw_uid)] * 4
    assert fields["Gid:"] == [str(NOBODY.pw_gid)] * 4
    assert "0" not in fields["Groups:"]
    assert fields["CapPrm:"] == fields["CapAmb:"] == ["0" * 16]


def test_user_overrides_the_caller_of_sudo(lab):
    sudo = {"SUDO_USER": "nobody", "SUDO_UID": str(NOBODY.pw_uid), "SUDO_GID": str(NOBODY.pw_gid)}

    assert run(lab, "--user", "root", "--", "id", "-u", env=sudo).stdout == "0\n"


def test_a_file_holds_top_level_rules_and_set_adds_to_it(lab):
    listed, unlisted = lab.http_server(), lab.http_server(503)
    file = lab.write_policy({"rules": [{"name": "listed", "to": listed}]}, "job.yaml")
    shell = Shell(lab, "-c", file, *SETTINGS)

    trip(shell, lab, listed, rule="listed")

    assert shell.get_many(8, unlisted) == [503] * 8
    assert shell.get(listed) == REJECTED


@pytest.mark.parametrize("options, rejected, succeeds", [
    ([], True, True), (["--fail-if-rejected"], False, True), (["--fail-if-rejected"], True, False),
])
def test_fail_if_rejected_fails_a_batch_that_skipped_its_errors(lab, options, rejected, succeeds):
    server = lab.http_server()
    shell = Shell(lab, *SETTINGS, *options)
    trip(shell, lab, server)
    if rejected:
        assert shell.get(server) == REJECTED

    assert (shell.process.finish().returncode == 0) == succeeds


def test_its_cgroup_is_below_the_callers_and_nothing_is_left_behind(lab, app):
    done = run(lab, "--", "sh", "-c", "cat /proc/self/cgroup; ls /sys/fs/bpf >&2", cgroup=app)

    assert f"0::{app}/" in done.stdout and "netbreaker" not in done.stderr
    assert children_of(app) == [] and app.pids() == []
    assert list(Path("/run/netbreaker").glob("*")) == []
    assert not Path("/var/lib/netbreaker").exists() and not Path("/sys/fs/bpf/netbreaker").exists()


def test_a_background_child_outlives_it_in_the_callers_cgroup(lab, app):
    done = run(lab, "--", "sh", "-c", "sleep 600 & echo $!", cgroup=app)

    assert app.pids() == [int(done.stdout)]
    assert children_of(app) == []


def test_when_it_is_killed_the_command_is_no_longer_rejected(lab):
    server = lab.http_server()
    shell = Shell(lab, *SETTINGS)
    trip(shell, lab, server)

    os.kill(shell.process.pid, signal.SIGKILL)
    shell.process.wait()

    def served():
        print(server.url + "/after", file=shell.process.stdin, flush=True)
        return server.requests[-1].path == "/after"

    wait_until(served, interval=0.2)
    assert lab.netbreaker("status", check=False).returncode == 3


def test_several_run_beside_the_daemon_each_on_its_own_and_off_reaches_all(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **TRIPS)
    first, second = Shell(lab, *SETTINGS), Shell(lab, *SETTINGS)
    everyone = {"daemon": app, f"run-{first.process.pid}": first,
                f"run-{second.process.pid}": second}

    for process, caller in everyone.items():
        trip(caller, daemon, server, process=process)
        assert caller.get(server) == REJECTED
    assert lab.netbreaker("explain", server, check=False).stdout.count("OPEN") == 3

    lab.netbreaker("off")
    assert [caller.get(server) for caller in everyone.values()] == [200] * 3
    lab.netbreaker("on")
    assert [caller.get(server) for caller in everyone.values()] == [REJECTED] * 3


def test_off_reaches_one_that_hangs(lab):
    server = lab.http_server()
    shell = Shell(lab, *SETTINGS)
    trip(shell, lab, server)
    shell.process.pause()

    lab.netbreaker("off")

    assert shell.get(server) == 200


def test_inside_a_workload_of_the_daemon_each_counts_a_call_once(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app)
    shell = Shell(lab, cgroup=app)

    assert shell.get_many(3, server) == [200] * 3

    for process in ("daemon", f"run-{shell.process.pid}"):
        expect_counts(daemon, server, successes=3, process=process)


def test_one_run_may_start_another(lab):
    assert run(lab, "--", NETBREAKER, "run", "--", "sh", "-c", "exit 9").returncode == 9
