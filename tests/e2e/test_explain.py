# SPDX-License-Identifier: BSD-2-Clause
"""`explain` agrees with what the caller saw, and its advice works."""

import re
import shlex
from pathlib import Path

from harness import REJECTED, policy, wait_until, workload


def explain(lab, destination):
    return lab.netbreaker("explain", destination).stdout


def follow_advice(lab, explanation):
    lab.netbreaker(*shlex.split(re.search(r"undo +netbreaker (.*)", explanation)[1]))


def trip(lab, app, server, **keys):
    daemon = lab.protect(app, **{"min_calls": 5, "open_for": "1m", **keys})
    assert app.get_many(5, server) == [503] * 5
    daemon.expect(state="open")
    return daemon


def test_an_open_circuit_is_explained_and_the_advice_lets_calls_through(lab, app):
    server = lab.http_server(503)
    rule = {"name": "it's pay", "to": server, "runbook": "https://wiki.example/pay"}
    daemon = trip(lab, app, server, window="1s", rules=[rule], min_calls=5)
    assert app.get_many(3, server) == [REJECTED] * 3
    daemon.expect(server, rejected=3, window=lambda window: not window["calls"])

    text = explain(lab, server)
    assert re.match(r"OPEN for app since [\d:]{8}, by rule it's pay \(policy.yaml:\d+\)", text)
    assert "5 of 5 calls failed in 1s (5 HTTP 503); limit 50%" in text
    assert "3 calls rejected with ECONNREFUSED" in text
    assert "5 probes in" in text
    assert "runbook https://wiki.example/pay" in text
    for other_form in server.ip, f"[::ffff:{server.ip}]:{server.port}", f"{server.url}/a?b":
        assert explain(lab, other_form).startswith("OPEN"), other_form

    follow_advice(lab, text)
    assert app.get(server) == 503
    assert "not rejected by netbreaker now, but 3 calls were earlier" in explain(lab, server)


def test_a_real_refusal_is_not_ours(lab, app):
    nobody = lab.local.unused_address()
    daemon = lab.protect(app)
    assert f"{nobody} is not rejected by netbreaker\n  why" in explain(lab, nobody)

    assert app.get(nobody) == REJECTED
    daemon.expect(nobody, failures=1)
    text = explain(lab, nobody)
    assert text.startswith(f"{nobody} is not rejected by netbreaker\n")
    assert "1 failed (1 connect refused)" in text


def test_a_name_is_found_whether_or_not_the_policy_has_it(lab, app):
    server = lab.http_server(503, ip="127.0.0.1")
    daemon = trip(lab, app, server)
    assert explain(lab, f"LocalHost:{server.port}").startswith("OPEN")

    rules = [{"to": f"localhost:{server.port}"}]
    daemon.reload(policy(workload(app, min_calls=5, open_for="1m", rules=rules)))
    wait_until(lambda: daemon.status()["names"][0]["addresses"], "the name to resolve")
    app.get(server)
    daemon.expect(server, host="localhost")
    assert f"to      {server} (localhost)" in explain(lab, "localhost")


def test_one_circuit_for_a_rule_answers_for_its_addresses_alone(lab, app):
    server, sibling, outsider = (lab.http_server(503) for _ in range(3))
    standby = lab.http_server(200)
    trip(lab, app, server, rules=[{"to": [server, sibling], "per": "rule", "fallback": standby}])

    assert (app.get(sibling), app.get(outsider)) == (200, 503)
    assert "OPEN" not in explain(lab, standby)
    assert explain(lab, sibling).startswith("OPEN")
    assert "is not rejected by netbreaker\n" in explain(lab, outsider)


def test_observe_mode_and_off_are_not_rejections(lab, app):
    server = lab.http_server(503)
    daemon = trip(lab, app, server, mode="observe")
    assert app.get(server) == 503
    daemon.expect(server, would_reject=1)
    text = explain(lab, server)
    assert text.startswith(f"{server} is not rejected by netbreaker\n")
    assert "observe mode; 1 call would have been rejected" in text

    daemon.reload(policy(workload(app, min_calls=5, open_for="1m")))
    assert explain(lab, server).startswith("OPEN")
    lab.netbreaker("off")
    assert app.get(server) == 503
    assert "nothing is rejected: netbreaker is switched off" in explain(lab, server)


def test_a_full_bulkhead_is_explained_and_the_advice_lifts_it(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, max_connections=1)
    with app.connect(server):
        assert app.get(server) == REJECTED
        daemon.expect(server, rejected=1)
        text = explain(lab, server)
        assert text.startswith("LIMITED for app")
        assert "max_connections 1 of 1" in text

        follow_advice(lab, text)
        assert app.get(server) == 200


def test_an_override_is_explained_and_the_advice_lifts_it(lab, app):
    server = lab.http_server()
    lab.protect(app)
    lab.netbreaker("force", "open", server, "--reason", "a drill")
    assert app.get(server) == REJECTED

    text = explain(lab, server)
    assert text.startswith("FORCED OPEN for app")
    assert re.search("forced open by root until .*: a drill", text)
    follow_advice(lab, text)
    assert app.get(server) == 200


def test_a_fallback_is_explained(lab, app):
    server, standby = lab.http_server(503), lab.http_server(200)
    daemon = trip(lab, app, server, rules=[{"to": server, "fallback": standby}])
    assert app.get(server) == 200
    daemon.expect(server, degraded=True)

    text = explain(lab, server)
    assert "degraded: 1 connect sent to the fallback" in text
    assert "ECONNREFUSED" not in text


def test_a_run_is_reached_too(lab):
    server = lab.http_server(503)
    run = lab.start_netbreaker("run", "--set", "min_calls=3", "--set", "open_for=1m", "--", "sh",
                               "-c", f"curl -s {server.url}/[1-3]; sleep 600")
    wait_until(lambda: len(server.requests) == 3, "the calls")
    lab.expect(server, state="open")
    assert explain(lab, server).startswith(f"OPEN for sh (run, pid {run.pid})")


def test_nonsense_is_a_usage_error(lab):
    result = lab.netbreaker("explain", "10.0.0.1:99999", check=False)
    assert (result.returncode, "port must be" in result.stderr) == (2, True)


def test_a_name_that_only_the_workload_knows_is_not_declared_unharmed(lab, app):
    Path("/etc/nsswitch.conf").write_text("hosts: files\n")
    server = lab.http_server(503)
    trip(lab, app, server)
    explanation = explain(lab, f"sidecar:{server.port}")
    assert explanation.startswith("Cannot tell") and str(server) in explanation
    assert "is not rejected" in explain(lab, f"sidecar:{server.port + 1}")


def test_only_overrides_that_would_meet_the_call_are_blamed(lab, app):
    server, other = lab.http_server(), lab.http_server()
    lab.protect(app, rules=[{"name": "pay", "to": server}, {"to": "any"}])
    lab.netbreaker("force", "open", "app/pay")
    assert "netbreaker reset app/pay" in explain(lab, server)
    assert "app/pay" not in explain(lab, other)
