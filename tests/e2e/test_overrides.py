# SPDX-License-Identifier: BSD-2-Clause
"""`force`, `reset` and a lasting `off`."""

import time

import pytest

from harness import REJECTED, policy, scaled, wait_until, workload
from operating import STATE, events, wait_events
from stories import TRIPS, call_until, duration, expect_counts, trip


@pytest.fixture
def server(lab):
    return lab.http_server()


@pytest.mark.parametrize("called_before", [False, True])
@pytest.mark.parametrize("target", ["app", "app/pay", "{server}"])
def test_force_open_rejects_from_the_next_call_on(lab, app, server, target, called_before):
    other = lab.http_server()
    daemon = lab.protect(app, rules=[{"name": "pay", "to": server}, {"to": "any"}])
    if called_before:
        assert app.get(server) == 200

    assert lab.netbreaker("force", "open", target.format(server=server)).stderr == ""

    assert app.get_many(3, server) == [REJECTED] * 3
    assert len(server.requests) == called_before
    assert app.get(other) == (REJECTED if target == "app" else 200)
    daemon.expect(server, forced="open", failures=0, rejected_by_reason={"forced": 3})

    lab.netbreaker("reset", target.format(server=server))

    assert app.get(server) == 200


def test_an_address_under_any_can_be_forced_before_its_first_call(lab, app, server):
    lab.protect(app)

    lab.netbreaker("force", "open", server)

    assert (app.get(server), app.get(lab.http_server())) == (REJECTED, 200)


def test_force_open_stops_a_pooled_connection(lab, app, server):
    lab.protect(app)
    with app.keep_alive(server) as pooled:
        assert pooled.request() == 200

        lab.netbreaker("force", "open", "app")

        assert pooled.request() != 200
    assert len(server.requests) == 1


def test_force_closed_lets_calls_through_however_many_fail(lab, app, server):
    daemon = lab.protect(app, **TRIPS)
    trip(app, daemon, server)

    lab.netbreaker("force", "closed", "app")

    assert app.get_many(30, server, "/status/503") == [503] * 30
    daemon.expect(server, forced="closed", failures=35)


def test_shed_rejects_its_share_and_counts_no_failure(lab, app, server):
    daemon = lab.protect(app)

    lab.netbreaker("force", "shed", "30%", "app")

    rejected = app.get_many(600, server).count(REJECTED)
    assert 110 < rejected < 250  # six standard deviations
    assert len(server.requests) == 600 - rejected
    expect_counts(daemon, server, successes=600 - rejected, state="closed",
                  rejected_by_reason={"shed": rejected})


@pytest.mark.parametrize("mode, switch, warning", [
    ("observe", "on", "app/any has `mode: observe`"),
    ("enforce", "off", "until `netbreaker on`"),
])
@pytest.mark.parametrize("target", ["app", "{server}"])
def test_force_says_when_it_will_reject_nothing(lab, app, server, target, mode, switch, warning):
    daemon = lab.protect(app, mode=mode)
    app.get(server)
    daemon.expect(server)
    lab.netbreaker(switch)

    done = lab.netbreaker("force", "open", target.format(server=server))

    assert warning in done.stderr and app.get(server) == 200


def test_the_narrower_override_wins_and_the_wider_returns(lab, app, server):
    lab.protect(app)
    lab.netbreaker("force", "closed", server)
    lab.netbreaker("force", "open", "app")
    assert (app.get(server), app.get(lab.http_server())) == (200, REJECTED)

    lab.netbreaker("reset", server)

    assert app.get(server) == REJECTED


def test_reset_closes_an_open_circuit_and_forgets_its_failures(lab, app, server):
    daemon = lab.protect(app, **TRIPS)
    trip(app, daemon, server)

    lab.netbreaker("reset", server)

    assert app.get_many(4, server, "/status/503") == [503] * 4
    expect_counts(daemon, server, failures=9, state="closed")


def test_an_override_expires(lab, app, server):
    daemon = lab.protect(app)
    began = time.monotonic()
    lab.netbreaker("force", "open", "app", "--for", duration(1.5))
    assert app.get(server) == REJECTED

    call_until(200, app.get, server)

    assert time.monotonic() - began >= scaled(1.5)
    assert daemon.status()["overrides"] == []
    assert [event["target"] for event in wait_events(lab, "expire")] == ["app"]


def test_an_override_that_expired_with_no_daemon_does_not_come_back(lab, app, server):
    daemon = lab.protect(app)
    lab.netbreaker("force", "open", "app", "--for", duration(1))
    assert app.get(server) == REJECTED
    daemon.kill()
    time.sleep(scaled(1))

    lab.daemon()

    assert app.get(server) == 200


def restart(lab, daemon, how):
    """After `cleanup`, as after a reboot, only the files remain."""
    if how == "reload":
        lab.netbreaker("reload")
        return daemon
    daemon.kill() if how == "kill" else daemon.stop()
    if how == "cleanup":
        lab.netbreaker("cleanup")
    return lab.daemon()


@pytest.mark.parametrize("how", ["reload", "stop", "kill", "cleanup"])
def test_an_override_lasts_with_its_deadline_its_author_and_its_reason(lab, app, server, how):
    daemon = lab.protect(app)
    reason = 'drill "7", café'
    lab.netbreaker("force", "open", "app", "--reason", reason, env={"SUDO_USER": "oncall"})
    before, = daemon.status()["overrides"]

    daemon = restart(lab, daemon, how)

    assert app.get(server) == REJECTED
    assert daemon.status()["overrides"] == [before]
    assert (before["who"], before["reason"]) == ("oncall", reason)
    assert before["until"] - before["since"] == pytest.approx(3600, abs=1)
    assert reason in events(lab, "force")[0]["detail"]

    lab.netbreaker("reset", "app")
    restart(lab, daemon, how)

    assert app.get(server) == 200


@pytest.mark.parametrize("how", ["reload", "stop", "kill", "cleanup"])
def test_off_lasts_until_on(lab, app, server, how):
    daemon = lab.protect(app)
    lab.netbreaker("force", "open", "app")
    lab.netbreaker("off")

    daemon = restart(lab, daemon, how)

    assert app.get(server) == 200
    assert daemon.status()["off"]

    lab.netbreaker("on")
    assert app.get(server) == REJECTED
    restart(lab, daemon, how)
    assert app.get(server) == REJECTED


def test_a_run_is_forced_too_and_leaves_no_override_behind(lab, server):
    loop = f"while curl -so /dev/null {server.url}; do sleep 0.05; done"
    run = lab.start_netbreaker("run", "--", "sh", "-c", loop)
    wait_until(lambda: server.requests)

    lab.netbreaker("force", "open", "sh")

    assert "rejected" in run.finish(check=True).stderr
    assert lab.daemon(policy()).status()["overrides"] == []


def test_an_override_can_be_reset_after_its_workload_has_left_the_policy(lab, app):
    daemon = lab.protect(app)
    lab.netbreaker("force", "open", "app")
    daemon.reload(policy(workload(app, name="renamed")))

    lab.netbreaker("reset", "app")

    assert daemon.status()["overrides"] == []


@pytest.mark.parametrize("command, status, cause", [
    ("force open shop", 1, "'shop'"),
    ("force open app/rest", 1, "'app/rest'"),
    ("force open 127.0.0.2:9", 1, "'127.0.0.2:9'"),
    ("reset shop", 1, "'shop'"),
    ("force ajar app", 2, "open, closed or shed"),
    ("force shed app", 2, "takes a share"),
    ("force shed 30 app", 2, "not a percentage"),
    ("force shed 130% app", 2, "more than 100%"),
    ("force open app --for 10", 2, "has no unit"),
    ("force open app --for 0s", 2, "between 1ms and 365d"),
])
def test_a_mistake_changes_nothing(lab, app, server, command, status, cause):
    daemon = lab.protect(app, rules=[{"to": server}])

    done = lab.netbreaker(*command.split(), check=False)

    assert done.returncode == status and cause in done.stderr
    assert daemon.status()["overrides"] == [] and app.get(server) == 200


def test_with_nothing_running_there_is_nothing_to_force(lab):
    assert lab.netbreaker("force", "open", "app", check=False).returncode == 3


def test_a_damaged_file_of_overrides_is_named_and_kept(lab, app):
    STATE.mkdir(exist_ok=True)
    path = STATE / "overrides.json"
    path.write_text('{"version": 1, "overri')
    lab.write_policy(policy(workload(app)))

    done = lab.netbreaker("daemon", check=False)

    assert done.returncode == 1 and str(path) in done.stderr
    assert path.read_text() == '{"version": 1, "overri'


def test_an_override_that_cannot_be_saved_takes_effect_and_says_so(lab, app, server):
    lab.protect(app)
    (STATE / "overrides.json.new").mkdir(parents=True)

    done = lab.netbreaker("force", "open", "app", check=False)

    assert done.returncode == 1 and "only until a restart" in done.stderr
    assert app.get(server) == REJECTED


def test_force_and_reset_name_the_override_that_still_rejects(lab, app, server):
    other = lab.http_server()
    lab.protect(app, rules=[{"name": "pay", "to": server}, {"to": "any"}])
    lab.netbreaker("force", "open", "app/pay")
    for command in (("force", "closed", "app"), ("reset", server)):
        assert "`netbreaker reset app/pay`" in lab.netbreaker(*command).stderr
        assert app.get(server) == REJECTED
    assert "app/pay" not in lab.netbreaker("reset", other).stderr
    assert not lab.netbreaker("force", "closed", server).stderr
    assert app.get(server) == 200
