# SPDX-License-Identifier: BSD-2-Clause
"""Every limit and fallback gives way to observe mode, to `off`, and to a lapsed lease."""

import pytest

from harness import REJECTED, Hangup, Stopwatch, scaled, wait_until

TRIPS = {"min_calls": 1, "open_for": "10m"}
TRIES = 20  # the ramp lets one call in ten through


def stage(lab, app, **keys):
    """Brings one server to each kind of limit. Returns the daemon and the servers."""
    standby, sibling = lab.http_server(201), lab.http_server(202, ip="127.0.0.2")
    rules = {
        "max_connections": {"max_connections": 1},
        "max_connecting": {"max_connecting": 1, "unreachable_after": "off"},
        "max_in_flight": {"max_in_flight": 1},
        "rate_limit": {"rate_limit": "1/h", "burst": 1},
        "ramp": {"min_calls": 1, "open_for": "10ms", "probes": 1, "ramp": "1h"},
        "standby": TRIPS | {"fallback": standby},
        "siblings": TRIPS | {"fallback": "siblings"},
        "responder": TRIPS | {"fallback": {"status": 203, "body": "canned"}},
    }
    servers = {name: lab.http_server(lambda call: Hangup.NEVER if call.path == "/hang" else 200)
               for name in rules}
    rules["siblings"]["to"] = [servers["siblings"], sibling]
    daemon = lab.protect(app, **keys, rules=[{"name": name, "to": servers[name], **rule}
                                             for name, rule in rules.items()])

    app.connect(servers["max_connections"])
    stuck = app.socket()
    stuck.bind(("127.0.0.3", 0))
    lab.local.configure("nft", "table ip stuck { chain in { type filter hook input priority 0; "
                        "ip saddr 127.0.0.3 drop; }; }")
    stuck.setblocking(False)
    stuck.connect_ex(servers["max_connecting"].address)
    app.keep_alive(servers["max_in_flight"]).send("/hang")
    assert (app.get(servers["rate_limit"]), app.get(sibling)) == (200, 202)
    for name in ("ramp", "standby", "siblings", "responder"):
        assert app.get(servers[name], "/status/503") == 503
        daemon.expect(servers[name], transitions=lambda counts: counts["open"] == 1)
    wait_until(lambda: app.get(servers["ramp"]) == 200 and
               daemon.state(servers["ramp"]) == "closed")
    return daemon, servers


def unhindered(app, servers):
    return {name for name, server in servers.items()
            if app.get_many(TRIES, server) == [200] * TRIES}


def test_each_rejects_under_its_own_reason_and_none_counts_as_a_failure(lab, app):
    daemon, servers = stage(lab, app)
    fallbacks = {"standby": 201, "siblings": 202, "responder": 203}
    for name, server in servers.items():
        before = daemon.circuit(server)
        turned_away = app.get_many(TRIES, server).count(fallbacks.get(name, REJECTED))
        assert turned_away == TRIES or name == "ramp" and turned_away > TRIES / 2, name
        daemon.expect(server, failures=before["failures"], state=before["state"],
                      rejected=lambda count: count >= turned_away,
                      rejected_by_reason=lambda reasons: reasons.get(
                          "open" if name in fallbacks else name, 0) >= turned_away)


def test_observe_mode_counts_and_lets_everything_through(lab, app):
    daemon, servers = stage(lab, app, mode="observe")
    assert unhindered(app, servers) == set(servers)
    for name, server in servers.items():
        reason = "open" if name in ("standby", "siblings", "responder") else name
        daemon.expect(server, rejected=0, fallbacks=0,
                      would_reject_by_reason=lambda reasons: reason in reasons)


def test_off_lets_everything_through_until_on(lab, app):
    _, servers = stage(lab, app)
    lab.netbreaker("off")
    assert unhindered(app, servers) == set(servers)
    lab.netbreaker("on")
    assert unhindered(app, servers) == set()


@pytest.mark.parametrize("ending", ["kill", "pause"])
def test_everything_passes_once_the_lease_has_lapsed(lab, app, ending):
    daemon, servers = stage(lab, app)
    watch = Stopwatch()
    getattr(daemon, ending)()
    wait_until(lambda: app.get(servers["rate_limit"]) == 200)
    assert watch.seconds < scaled(5)
    assert unhindered(app, servers) == set(servers)
