# SPDX-License-Identifier: BSD-2-Clause
"""Trip, reject and recover: what the operator, the client and the server each see of it."""

import json
import re

import pytest

from harness import NETBREAKER, REJECTED, ROOT, Stopwatch, holds_for, scaled, wait_until
from stories import (RECOVERS, TRIPS, at_least, call_until, duration, expect_counts, times_opened,
                     trip)

CURL_COULD_NOT_CONNECT = 7


@pytest.mark.main_job
@pytest.mark.parametrize("ip", ["127.0.0.1", "::1"])
def test_curl_is_rejected_while_nginx_fails_and_served_once_it_heals(lab, app, ip):
    nginx = lab.nginx(ip=ip)
    daemon = lab.protect(app, min_calls=5, window="5 calls", failure_rate="100%", probes=2,
                         open_for=duration(2))

    def curl():
        done = app.run("curl", "-qso/dev/null", "-w%{http_code}", nginx.url, check=False)
        return REJECTED if done.returncode == CURL_COULD_NOT_CONNECT else int(done.stdout)

    assert [curl(), curl()] == [200, 200]
    expect_counts(daemon, nginx, successes=2, state="closed", workload="app")

    nginx.fail()
    assert [curl() for _ in range(5)] == [503] * 5
    daemon.expect(nginx, state="open", failures=5)
    syns = lab.count_syns(nginx)
    assert curl() == REJECTED
    assert (syns.packets, len(nginx.requests)) == (0, 7)
    daemon.expect(nginx, rejected=1)

    nginx.heal()
    daemon.expect(nginx, state="half-open")
    assert [curl(), curl()] == [200, 200]
    daemon.expect(nginx, state="closed", successes=4, failures=5)
    assert curl() == 200


@pytest.mark.main_job
def test_a_pooled_request_is_stopped_before_it_reaches_the_server(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **TRIPS)
    pooled = app.keep_alive(server)
    assert pooled.request() == 200

    trip(app, daemon, server)

    assert pooled.request("/late") == "ECONNABORTED"
    assert "/late" not in [request.path for request in server.requests]


@pytest.mark.main_job
def test_a_hung_server_opens_the_circuit_while_its_callers_still_wait(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **TRIPS, slow_call=duration(0.3))
    server.hold()

    for connection in [app.keep_alive(server) for _ in range(5)]:
        connection.send()

    daemon.expect(server, state="open", slow=5)
    assert app.get(server) == REJECTED


def test_the_demo_tells_the_whole_story_and_leaves_nothing_behind(lab, app):
    watch = Stopwatch()
    told = app.run(ROOT / "tools/demo", env={"NETBREAKER": str(NETBREAKER)}).stdout

    assert watch.seconds < scaled(30)
    assert re.search("HTTP 200.*HTTP 503.*could not connect.*nginx saw 0 of.*HTTP 200.*closed",
                     told, re.DOTALL), told
    assert app.pids() == [] and not any(path.is_dir() for path in app.path.iterdir())


def test_each_transition_is_one_line_of_the_log_and_an_opening_gives_its_cause(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **RECOVERS, probes=1)

    def lines():
        return [line for line in daemon.log.splitlines() if str(server) in line]

    trip(app, daemon, server)
    call_until(200, app.get, server)
    wait_until(lambda: len(lines()) >= 3, "three lines")

    opened, probing, closed = lines()
    assert "open" in opened.lower() and "5 of 5" in opened and "503" in opened
    assert "half-open" in probing.lower() and "closed" in closed.lower()


def test_status_is_the_default_command_and_shows_an_open_circuit(lab, app):
    server = lab.http_server()
    trip(app, lab.protect(app, **TRIPS), server)

    row, = [line for line in lab.netbreaker().stdout.splitlines() if str(server) in line]

    assert "app" in row and "open" in row.lower()


def test_bpftool_reads_an_open_circuit_by_its_field_names(lab, app):
    server = lab.http_server()
    trip(app, lab.protect(app, **TRIPS), server)

    dump = lab.run("bpftool", "map", "dump", "pinned", "/sys/fs/bpf/netbreaker/maps/nb_circuits")

    live, = [row["value"] for row in json.loads(dump.stdout) if row["value"]["life"] == "NB_LIVE"]
    assert '"state": "NB_OPEN"' in json.dumps(live["gate"])
    assert live["memory"]["trip"]["failed"] == 5
    attached = json.loads(lab.run("bpftool", "-j", "cgroup", "show", app.path).stdout)
    assert attached and all(program["name"].startswith("nb_") for program in attached)


def test_a_rejected_connect_fails_with_the_chosen_error(lab, app):
    server = lab.http_server()
    trip(app, lab.protect(app, **TRIPS, reject_with="EHOSTUNREACH"), server)

    assert app.knock(server) == "EHOSTUNREACH"


def test_observe_mode_runs_the_whole_cycle_and_rejects_nothing(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app, **TRIPS | {"open_for": duration(2)}, mode="observe")
    pooled = app.keep_alive(server)
    assert pooled.request() == 200

    trip(app, daemon, server)
    assert app.get_many(10, server) == [200] * 10
    assert pooled.request() == 200
    daemon.expect(server, rejected=0, would_reject=at_least(11))

    daemon.expect(server, state="half-open")
    assert app.get_many(5, server) == [200] * 5
    assert times_opened(daemon.expect(server, state="closed", rejected=0)) == 1


def test_a_rule_that_is_off_rejects_nothing(lab, app):
    exempt, other = lab.http_server(503), lab.http_server()
    daemon = lab.protect(app, **TRIPS, rules=[{"name": "exempt", "to": exempt, "mode": "off"},
                                              {"name": "rest", "to": "any"}])

    trip(app, daemon, other)

    holds_for(0.5, lambda: app.get_many(5, exempt) == [503] * 5)
