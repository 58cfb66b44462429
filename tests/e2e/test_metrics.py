# SPDX-License-Identifier: BSD-2-Clause
"""The metrics endpoint, and the alerts and dashboard that are built on it."""

import json
import re
import time
import urllib.parse

import yaml

from harness import CLOSED, REJECTED, ROOT, Address, policy, wait_until, workload

MONITORING = ROOT / "tools/monitoring"


def fetch(lab, address, path):
    with lab.outside.keep_alive(address) as connection:
        return connection.body.decode() if connection.request(path) == 200 else None


def value(page, series):
    return float(re.search(f"^netbreaker_{re.escape(series)} (.*)$", page, re.M)[1])


def busy_daemon(lab, app):
    """Returns where the metrics are, and a function that makes a little of everything happen."""
    good, bad, watched = lab.http_server(200), lab.http_server(503), lab.http_server(503)
    metrics = lab.local.unused_address()
    rules = [{"name": "good", "to": good, "max_connections": 1},
             {"name": "bad", "to": bad, "fallback": {"status": 203, "body": "cached"},
              "runbook": "https://wiki.example/bad"},
             {"name": "watched", "to": watched, "mode": "observe"}]
    daemon = lab.daemon(policy(workload(app, min_calls=5, open_for="1m", rules=rules)),
                        "--metrics", metrics)

    def traffic():
        held = app.keep_alive(good)
        assert [held.request() for _ in range(3)] == [200] * 3
        assert app.get(good) == REJECTED
        for server in bad, watched:
            assert app.get_many(5, server) == [503] * 5
            daemon.expect(server, state="open")
        assert (app.get(bad), app.get(watched)) == (203, 503)
        daemon.expect(watched, would_reject=1)

    return metrics, traffic


def test_the_page_passes_promtool_and_counts_what_the_client_saw(lab, app):
    metrics, traffic = busy_daemon(lab, app)
    traffic()

    page = fetch(lab, metrics, "/metrics")
    lab.run("promtool", "check", "metrics", input=page)
    good, bad = 'workload="app",rule="good"', 'workload="app",rule="bad"'
    for series, expected in {
        f'rule_calls_total{{{good},outcome="success"}}': 3,
        f'rule_call_duration_seconds_count{{{good}}}': 3,
        f'rule_rejections_total{{{good},reason="max_connections"}}': 1,
        f'rule_limit_use{{{good},limit="max_connections"}}': 1,
        f'rule_calls_total{{{bad},outcome="failure",reason="http_status"}}': 5,
        f'rule_transitions_total{{{bad},to="open"}}': 1,
        f'rule_state{{{bad},state="open"}}': 1,
        f'rule_fallbacks_total{{{bad}}}': 1,
        f'rule_degraded{{{bad}}}': 1,
        'workload_unprotected{workload="app"}': 0,
        "lease_held": 1,
    }.items():
        assert value(page, series) == expected, series


def test_prometheus_scrapes_it_alerts_and_answers_every_dashboard_query(lab, app):
    metrics, traffic = busy_daemon(lab, app)
    prometheus = lab.service()
    (prometheus.directory / "prometheus.yml").write_text(yaml.safe_dump({
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(MONITORING / "alerts.yaml")],
        "scrape_configs": [{"job_name": "nb", "static_configs": [{"targets": [str(metrics)]}]}],
    }))
    prometheus.start("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                     f"--web.listen-address={prometheus}")

    def query(expression):
        answer = fetch(lab, prometheus, "/api/v1/query?" + urllib.parse.urlencode(
            {"query": expression, "time": time.time()}))
        return answer and json.loads(answer)["data"]["result"]

    wait_until(lambda: query("up == 1"), "a first scrape", timeout=40, interval=0.2)
    traffic()
    fired, = wait_until(lambda: query('ALERTS{alertname="NetbreakerCircuitOpened",rule="bad"}'))
    assert fired["metric"]["runbook"] == "https://wiki.example/bad"

    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += re.findall(r"label_values\((\w+)", json.dumps(dashboard["templating"]))
    # An alert on a mistyped name would never fire.
    queries += re.findall(r"netbreaker_\w+", (MONITORING / "alerts.yaml").read_text())
    for text in queries:
        expression = re.sub(r"\$(instance|workload)", ".*", text.replace("$__rate_interval", "1m"))
        wait_until(lambda: query(expression), f"data for {expression}")


def test_the_alerts_fire_when_they_should(lab):
    lab.run("promtool", "test", "rules", MONITORING / "alerts_test.yaml")


def test_a_thousand_destinations_make_a_bounded_page_with_exact_totals(lab, app):
    server, metrics = lab.http_server(ip="0.0.0.0"), lab.local.unused_address()
    lab.daemon(policy(workload(app)), "--metrics", metrics)
    addresses = [Address(f"127.1.{n // 250}.{n % 250 + 1}", server.port) for n in range(1000)]
    assert app.fork(lambda: {app.get(address) for address in addresses}).result() == {200}

    total = 'rule_calls_total{workload="app",rule="any",outcome="success"}'
    wait_until(lambda: value(fetch(lab, metrics, "/metrics"), total) == 1000, "the total")
    assert fetch(lab, metrics, "/metrics").count("\nnetbreaker_circuit_info") == 200


def test_only_a_modest_get_of_metrics_is_served(lab, app):
    metrics = lab.local.unused_address()
    lab.daemon(policy(workload(app)), "--metrics", metrics)
    get = lab.outside.get

    assert get(metrics, "/") == 404
    assert get(metrics, "/metrics", method="DELETE") == 405
    assert get(metrics, "/metrics", headers={"Padding": "x" * 9000}) in (CLOSED, "ECONNRESET")
    assert get(metrics, "/metrics?a=b", method="HEAD") == 200


def test_an_address_that_cannot_be_served_stops_the_daemon_with_the_cause(lab, app):
    lab.write_policy(policy(workload(app)))
    for address, cause in (lab.http_server(), "already in use"), ("9464", "ADDRESS:PORT"):
        result = lab.netbreaker("daemon", "--metrics", address, check=False)
        assert (result.returncode != 0, cause in result.stderr) == (True, True), result.stderr
