# SPDX-License-Identifier: BSD-2-Clause
"""What each feature adds to netbreaker's own cost per call."""

from dataclasses import replace
from typing import Any, Iterator

from harness import policy, workload

from . import peers
from .figures import Figure, microseconds, minus, over, percent
from .overhead import ACCEPTOR, added
from .peers import HTTP1
from .protocols import hide_libssl
from .rig import Contender, Rig, confirm_healthy

# Each is on, and set so that it admits every call.
FEATURES: dict[str, dict[str, Any]] = {
    "`max_connections`": {"max_connections": 1000},
    "`max_connecting`": {"max_connecting": 1000},
    "`max_in_flight`": {"max_in_flight": 1000},
    "`rate_limit`": {"rate_limit": "1000000/s"},
    "`retry_budget`": {"retry_budget": "20%"},
    "`ramp`": {"ramp": "10s"},
    "`per: rule`": {"per": "rule"},
    "`max_open_endpoints`": {"max_open_endpoints": "50%"},
    "`fallback`": {"fallback": {"status": 503, "body": "busy"}},
    "a host name": {"to": "localhost"},
    "`slow_call` and timeouts": {"slow_call": "5s", "response_timeout": "10s",
                                 "connect_timeout": "1s"},
    "`inspect_tls`": {"inspect_tls": True},
}


def features(rig: Rig) -> Iterator[Figure]:
    """What a feature adds to netbreaker's cost per call"""
    peers.origin(rig)
    hide_libssl(rig)
    settings: dict[str, dict[str, Any]] = {"defaults": {}, **FEATURES}
    homes = {name: rig.lab.cgroup(f"app{number}") for number, name in enumerate(settings)}
    guard = rig.daemon(policy(*(workload(homes[name], rules=[{"to": "127.0.0.0/8"} | keys])
                                for name, keys in settings.items())))
    references = [rig.under_run("plain", HTTP1), *rig.rivals(HTTP1)]
    # Bare connections go first: once the circuit of `per: rule` has spoken, they are ignored.
    for call, work, to in (("connection", "connects", ACCEPTOR), ("request", "requests", HTTP1)):
        contenders = [rig.direct(to), *(replace(each, to=to) for each in references),
                      *(Contender(name, home.path, to, guard) for name, home in homes.items())]
        results = rig.time_calls(contenders, rig.work(work, 400), rounds=200)
        confirm_healthy(contenders)
        cost = added(results, "plain")
        yield Figure(f"**per {call}**, under a policy with none of them", cost, microseconds)
        yield Figure("all off, and on for other workloads",
                     over(minus(results["defaults"], results["plain"]), cost), percent, 0.1)
        for rival in references[1:]:
            yield Figure(f"all off, against {rival.name}",
                         over(minus(results["plain"], results[rival.name]), cost), percent, 0.1)
        for name in FEATURES:
            yield Figure(f"{name} on", over(minus(results[name], results["defaults"]), cost),
                         percent, 0.5)
