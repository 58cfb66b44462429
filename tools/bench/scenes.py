# SPDX-License-Identifier: BSD-2-Clause
"""Two incidents over time, each played with netbreaker and without it, side by side."""

import http.client
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import mean
from typing import Any, Iterable, Iterator

from harness import Address, policy, workload

from .figures import Figure, milliseconds, per_second, percent
from .rig import Rig

RATE = 200  # calls a second to each dependency
BIN_S = 0.25
LENGTH_S, FAULT_S, HEALED_S = 16, 4, 12
WORKERS, DEADLINE_S, GOOD_S = 16, 1, 0.25
RETRIES, BUDGET = 3, 0.2

PLOT = """
set terminal svg size 800,360 font "sans-serif,13" background "white"
set output "{path}"
set title "{title}"
set xlabel "seconds"; set ylabel "{measure}"
set xrange [0:{length}]; set yrange [-{top}/30.0:{top}]
set border 3; set tics nomirror out; set key below horizontal maxrows 1 width -4
set object rectangle from {fault},graph 0 to {healed},graph 1 behind \\
    fillcolor "#f0f0f0" fillstyle solid noborder
set label "{during}" at ({fault}+{healed})/2,graph 0.95 center textcolor "#555555"
plot "-" with steps linewidth 2 dashtype 2 linecolor "#d55e00" title "{without}", \\
     "-" with steps linewidth 2 linecolor "#0072b2" title "{ours}"
"""


def plot(rig: Rig, name: str, series: Iterable[list[float]], **words: object) -> None:
    if not rig.options.plots:
        return
    script = PLOT.format(path=rig.options.plots / f"{name}.svg", length=LENGTH_S, fault=FAULT_S,
                         healed=HEALED_S, **words)
    for rates in series:
        script += "".join(f"{step * BIN_S} {rate}\n"
                          for step, rate in enumerate(rates + rates[-1:])) + "e\n"
    subprocess.run(["gnuplot"], input=script, text=True, check=True)


def binned(moments: Iterable[float], zero: float) -> list[float]:
    counts = Counter(int((moment - zero) // BIN_S) for moment in moments)
    return [counts[step] / BIN_S for step in range(int(LENGTH_S / BIN_S))]


def between(rates: list[float], from_s: float, to_s: float) -> list[float]:
    return rates[int(from_s / BIN_S):int(to_s / BIN_S)]


def sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.time(), 0))


def arrivals(zero: float) -> Iterator[float]:
    """Users do not slow down because the service has."""
    for number in range(LENGTH_S * RATE):
        sleep_until(due := zero + (number + 0.1) / RATE)
        yield due


def succeeds(to: Address) -> bool:
    connection = http.client.HTTPConnection(*to)
    try:
        connection.request("GET", "/")
        response = connection.getresponse()
        return bool(response.read()) and response.status == 200
    except OSError:
        return False
    finally:
        connection.close()


def serve(healthy: Address, hung: Address, zero: float) -> list[float]:
    """A fixed pool, and no timeouts. Returns when the healthy path's timely calls arrived."""
    good = []

    def healthy_path(arrived: float) -> None:
        if succeeds(healthy) and time.time() - arrived <= GOOD_S:
            good.append(arrived)

    with ThreadPoolExecutor(WORKERS) as pool:
        for arrived in arrivals(zero):
            pool.submit(healthy_path, arrived)
            pool.submit(succeeds, hung)
    return good


def cascade(rig: Rig) -> Iterator[Figure]:
    """The cascade: 16 workers call one healthy and one hung dependency"""
    healthy, hung = rig.lab.nginx(), rig.lab.nginx()
    app, guard = rig.protect(response_timeout=f"{DEADLINE_S}s")
    zero = time.time() + 0.5
    services = [home.fork(serve, healthy.address, hung.address, zero)
                for home in (rig.lab.outside, app)]
    sleep_until(zero + FAULT_S)
    hung.pause()
    sleep_until(zero + HEALED_S)
    hung.resume()
    without, ours = series = [binned(service.result(), zero) for service in services]
    assert guard.totals()["rejected"], guard.totals()
    plot(rig, "cascade", series, title="Goodput of the healthy path, with one pool of workers",
         measure="timely answers a second", top=1.3 * RATE,
         during="another dependency hangs", without="without netbreaker",
         ours=f"with netbreaker, response\\\\_timeout: {DEADLINE_S}s")
    hang = between(ours, FAULT_S, HEALED_S)
    lost_s = BIN_S * max((step + 1 for step, rate in enumerate(hang) if rate < 0.95 * RATE),
                         default=0)
    yield Figure("goodput before the hang", between(without, 0, FAULT_S), per_second)
    yield Figure("during it, without netbreaker", between(without, FAULT_S, HEALED_S), per_second)
    yield Figure("during it, with netbreaker", hang, per_second)
    yield Figure("from the deadline until it stays at 95%", [max(lost_s - DEADLINE_S, 0) * 1e9],
                 milliseconds, 2e9)


def call_and_retry(to: Address, zero: float) -> None:
    for _ in arrivals(zero):
        any(succeeds(to) for _ in range(1 + RETRIES))


def timed_server(rig: Rig) -> Any:
    return rig.lab.nginx(http="log_format when $msec; access_log times.log when;")


def storm(rig: Rig) -> Iterator[Figure]:
    """The retry storm: load on a failing server whose clients retry three times"""
    servers = [timed_server(rig), timed_server(rig)]
    app = rig.lab.cgroup("app")
    # The circuit is kept from opening, so that the budget alone is seen.
    guard = rig.daemon(policy(workload(app, retry_budget=f"{BUDGET:.0%}", failure_rate="off",
                                       consecutive_failures="off")))
    zero = time.time() + 0.5
    clients = [home.fork(call_and_retry, server.address, zero)
               for home, server in zip((rig.lab.outside, app), servers)]
    sleep_until(zero + FAULT_S)
    for server in servers:
        server.fail()
    sleep_until(zero + HEALED_S)
    for server in servers:
        server.heal()
    for client in clients:
        client.result()
    assert guard.totals()["rejected"], guard.totals()
    without, ours = series = [
        binned(map(float, (server.directory / "times.log").read_text().split()), zero)
        for server in servers]
    plot(rig, "retry-storm", series, title="Clients retry each failure three times",
         measure="requests a second at the server", top=5 * RATE, during="the server answers 503",
         without="without a budget", ours=f"retry\\\\_budget: {BUDGET:.0%}")
    yield Figure("healthy", between(ours, 0, FAULT_S), per_second)
    yield Figure("failing, without a budget", between(without, FAULT_S, HEALED_S), per_second)
    yield Figure("failing, with a budget of 20%", between(ours, FAULT_S, HEALED_S), per_second)
    yield Figure("above the healthy load, over the whole failure",
                 [mean(between(ours, FAULT_S, HEALED_S)) / RATE - 1], percent, BUDGET)
