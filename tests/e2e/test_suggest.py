# SPDX-License-Identifier: BSD-2-Clause
"""`suggest` prints a policy that passes `check` and suits the traffic that it was drawn from."""

import yaml

from harness import wait_until


def suggest(lab):
    text = lab.netbreaker("suggest").stdout
    lab.netbreaker("check", lab.write_policy(text, "suggested.yaml"))
    return yaml.safe_load(text)


def test_observe_suggest_enforce(lab, app):
    quick, slow = lab.http_server(), lab.http_server(delay=0.3, ip="::1")
    daemon = lab.protect(app, mode="observe")
    assert [rule["to"] for rule in suggest(lab)["workloads"][0]["rules"]] == ["any"]

    pool = [app.keep_alive(slow) for _ in range(10)]

    def traffic():
        for _ in range(2):
            for connection in pool:
                connection.send()
            assert [connection.receive() for connection in pool] == [200] * 10
        assert app.get_many(30, quick) == [200] * 30

    traffic()
    daemon.expect(quick, successes=30)
    daemon.expect(slow, limits=lambda limits: limits["max_connections"]["peak"] == 10)
    suggested = suggest(lab)
    first, second, rest = suggested["workloads"][0]["rules"]
    assert (first["to"], second["to"], rest["to"]) == (str(quick), str(slow), "any")
    assert second["slow_call"] in ("2.5s", "10s")
    assert second["max_connections"] == 20

    del suggested["defaults"]
    daemon.reload(suggested)
    traffic()
    daemon.expect(slow, mode="enforce", successes=40, slow=0, rejected=0)


def test_a_rule_with_one_circuit_keeps_its_destinations(lab, app):
    server = lab.http_server(ip="127.0.0.1")
    to = [f"localhost:{server.port}", "192.0.2.0/24", "any"]
    daemon = lab.protect(app, rules=[{"to": to, "per": "rule", "fallback": "127.0.0.9:80"}])
    app.get(server)
    daemon.expect("*", successes=1)

    rule, = suggest(lab)["workloads"][0]["rules"]
    assert (rule["per"], sorted(rule["to"])) == ("rule", sorted(to))


def test_a_run_gets_a_file_that_run_accepts(lab):
    server = lab.http_server()
    lab.start_netbreaker("run", "--", "sh", "-c", f"curl -s {server.url}; sleep 600")
    wait_until(lambda: server.requests, "the call")
    lab.expect(server, successes=1)

    assert [rule["to"] for rule in suggest(lab)["rules"]] == [str(server), "any"]
    lab.netbreaker("run", "-c", lab.dir / "suggested.yaml", "--", "curl", "-sf", server.url)
