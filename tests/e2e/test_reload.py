# SPDX-License-Identifier: BSD-2-Clause
"""`reload` and SIGHUP apply the new policy and keep the state."""

import signal

import pytest

from harness import REJECTED, policy, wait_until, workload
from operating import traffic
from stories import TRIPS, call_until, expect_counts, health, trip


@pytest.fixture
def server(lab):
    return lab.http_server()


def rules(app, *entries):
    return policy(workload(app, **TRIPS, rules=list(entries)))


def test_r2_fifty_reloads_leak_no_call_and_move_no_deadline(lab, app, server):
    healthy = lab.http_server()
    both = [{"name": "pay", "to": server}, {"name": "rest", "to": "any"}]
    daemon = lab.daemon(rules(app, *both))
    before = trip(app, daemon, server)
    reached = server.connections

    with traffic(app, server, healthy) as seen:
        for turn in range(50):
            both.reverse()
            neighbour = workload(f"{app}-absent", name=f"other{turn}")
            changed = rules(app, {"to": f"127.1.{turn}.0/24"}, *both)
            changed["workloads"].insert(turn % 2, neighbour)
            daemon.reload(changed | {"defaults": {"probes": turn + 1}})

    assert set(seen[server]) == {REJECTED} and server.connections == reached
    assert set(seen[healthy]) == {200}
    after = daemon.expect(server, state="open", rejected=seen[server][REJECTED])
    assert after["until"] == pytest.approx(before["until"], abs=0.05)
    assert (after["cause"], after["transitions"]) == (before["cause"], before["transitions"])
    expect_counts(daemon, healthy, successes=seen[healthy][200])


def test_r2_a_broken_file_changes_nothing(lab, app, server):
    daemon = lab.protect(app, **TRIPS)
    trip(app, daemon, server)

    done = daemon.reload(policy(workload(app, mode="off", open_for="5")), check=False)

    assert done.returncode == 1 and "policy.yaml:5:13: open_for: '5' has no unit" in done.stderr
    assert app.get(server) == REJECTED
    trip(app, daemon, lab.http_server())


@pytest.mark.parametrize("after", [
    lambda app, server: rules(app, {"to": "127.9.9.9"}),
    lambda app, server: rules(app, {"to": server, "mode": "observe"}),
    lambda app, server: rules(app, {"to": server, "mode": "off"}),
    lambda app, server: policy(),
], ids=["rule deleted", "observe", "off", "workload deleted"])
def test_r2_what_the_policy_no_longer_enforces_is_unblocked_at_once(lab, app, server, after):
    daemon = lab.daemon(rules(app, {"to": server}))
    with app.keep_alive(server) as pooled:
        trip(app, daemon, server)

        daemon.reload(after(app, server))

        assert (app.get(server), pooled.request()) == (200, 200)


def test_a_rule_that_is_deleted_and_written_again_starts_closed(lab, app, server):
    daemon = lab.daemon(rules(app, {"to": server}))
    trip(app, daemon, server)

    daemon.reload(rules(app, {"to": "127.9.9.9"}))
    daemon.reload(rules(app, {"to": server}))

    assert app.get(server) == 200


def test_a_deleted_rules_destination_falls_to_the_wider_rule(lab, app, server):
    daemon = lab.daemon(rules(app, {"to": server}, {"to": "any"}))
    trip(app, daemon, server)

    daemon.reload(rules(app, {"to": "any"}))

    assert app.get(server) == 200
    daemon.expect(server, rule="any", state="closed")


def test_the_window_is_kept(lab, app, server):
    daemon = lab.protect(app, **TRIPS)
    app.get_many(4, server, "/status/503")

    daemon.reload(policy(workload(app, **TRIPS, reject_with="EHOSTUNREACH")))
    app.get(server, "/status/503")

    daemon.expect(server, state="open", failures=5)
    assert app.get(server) == "EHOSTUNREACH"


def test_sighup_reloads_and_a_bad_file_does_not_end_the_daemon(lab, app, server):
    daemon = lab.protect(app, **TRIPS)
    trip(app, daemon, server)
    lab.write_policy("workloads: [")
    daemon.signal(signal.SIGHUP)
    wait_until(lambda: health(daemon)["failed_reloads"] == 1)
    assert app.get(server) == REJECTED

    lab.write_policy(policy(workload(app, mode="observe")))
    daemon.signal(signal.SIGHUP)

    call_until(200, app.get, server)


def test_new_table_sizes_are_said_to_need_a_restart(lab, app):
    daemon = lab.protect(app)

    done = daemon.reload(policy(workload(app), limits={"circuits": 99}), check=False)

    assert done.returncode == 1 and "restart" in done.stderr
