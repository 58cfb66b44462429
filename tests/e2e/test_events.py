# SPDX-License-Identifier: BSD-2-Clause
"""`events`: the history outlives recovery and restarts, and stays within its bound."""

import json
import os
import shutil
import time

from harness import NETBREAKER, ROOT, policy, wait_until, workload
from operating import STATE, events, wait_events
from stories import RECOVERS, TRIPS, call_until, trip

FILE_BYTES = 8 << 20


def test_a_whole_incident_can_be_read_after_the_daemon_is_gone(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **RECOVERS, probes=1)
    began = time.time()
    trip(app, daemon, server)
    call_until(200, app.get, server)
    daemon.expect(server, state="closed")
    daemon.stop()

    story = events(lab, "transition")

    assert [event["to"] for event in story] == ["open", "half-open", "closed"]
    assert {(event["workload"], event["destination"]) for event in story} == {("app", str(server))}
    assert story[0]["failures_by_reason"] == {"http_status": 5}
    assert began < story[0]["time"] < story[1]["time"] < story[2]["time"] < time.time()
    assert "closed -> open" in lab.netbreaker("events").stdout
    assert story[0]["cause"] in lab.netbreaker("events").stdout


def test_a_restart_adds_to_the_history_and_repeats_nothing(lab, app):
    servers = [lab.http_server(), lab.http_server()]
    for count, server in enumerate(servers, 1):
        daemon = lab.protect(app, **TRIPS)
        trip(app, daemon, server)
        wait_events(lab, "transition", count)
        daemon.kill()

    assert [event["destination"] for event in events(lab, "transition")] == list(map(str, servers))


def test_operators_actions_are_recorded_once_each_with_their_names(lab, app):
    lab.protect(app)
    for command in ["force open app", "reset app", "off", "on", "reload"]:
        lab.netbreaker(*command.split(), env={"SUDO_USER": "oncall"})
    lab.write_policy("nonsense")
    lab.netbreaker("reload", check=False, env={"SUDO_USER": "oncall"})

    assert [(event["event"], event["who"]) for event in events(lab)] == [
        (action, "oncall") for action in ["force", "reset", "off", "on", "reload", "reload_failed"]]


def test_follow_starts_before_any_history_and_survives_its_rotation(lab, app):
    follower = lab.start_netbreaker("events", "--follow", "--json")
    daemon = lab.protect(app, **TRIPS)
    lab.netbreaker("force", "closed", "app", "--reason", "first")
    wait_until(lambda: "first" in follower.out)

    os.truncate(STATE / "history.jsonl", FILE_BYTES)
    lab.netbreaker("reset", "app")
    trip(app, daemon, lab.http_server())

    wait_until(lambda: "transition" in follower.out)
    assert [json.loads(line)["event"] for line in follower.out.splitlines()] == [
        "force", "reset", "transition"]
    assert (STATE / "history.jsonl").stat().st_size < 1000


def test_follow_ends_when_its_reader_does(lab):
    shutil.copytree(ROOT / "tests/stored/v1", STATE, dirs_exist_ok=True)

    done = lab.run("sh", "-c", '"$0" events --follow | head -n 1', NETBREAKER, env={"TZ": "UTC"})

    assert done.stdout.startswith("2027-01-02 14:26:40.250  checkout/payments 10.0.4.7:8080: ")


def test_a_line_torn_by_a_crash_costs_only_itself(lab, app):
    shutil.copytree(ROOT / "tests/stored/v1", STATE, dirs_exist_ok=True)
    with open(STATE / "history.jsonl", "a") as history:
        history.write('{"version":1,"ti')
    lab.protect(app)
    lab.netbreaker("reload")

    kinds = [event["event"] for event in events(lab) if event["event"] != "expire"]

    assert kinds == ["transition", "force", "reload"]
    assert "damaged" in lab.netbreaker("events").stderr


def test_a_history_that_cannot_be_written_stops_no_decision(lab, app):
    (STATE / "history.jsonl").mkdir(parents=True)
    daemon = lab.daemon(policy(workload(app, **TRIPS)))

    for _ in range(3):
        trip(app, daemon, lab.http_server())

    daemon.stop()
    assert daemon.log.count("cannot write the history") == 1
