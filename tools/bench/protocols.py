# SPDX-License-Identifier: BSD-2-Clause
"""What HTTP/2 and HTTPS pay, with h2load as the client."""

import re
import shutil
from typing import Iterator

from harness import Address
from harness.namespaces import SCRATCH

from . import peers
from .figures import Figure, milliseconds, over, percent
from .overhead import added, additions, against_proxies, in_each_place
from .peers import HTTP1, HTTP2, HTTPS
from .rig import CPUS, Contender, Measure, Rig, confirm_healthy, output_of, pinned

UNIT_NS = {"s": 1e9, "ms": 1e6, "us": 1e3}
UNPROBED = SCRATCH / "unprobed"
BYSTANDER = "the probes to a process outside the workload"


def hide_libssl(rig: Rig) -> None:
    """A probe slows every process that maps the file. From here on the usual path leads to a copy,
    which netbreaker may probe, and UNPROBED holds another. Start the servers first."""
    found = re.search(r"=> (\S+/libssl\S+)", output_of("ldd", shutil.which("h2load")))
    assert found, "h2load is not linked with OpenSSL"
    UNPROBED.mkdir()
    shutil.copy(found[1], UNPROBED)
    output_of("mount", "--bind", shutil.copy(found[1], rig.lab.dir), found[1])


def h2load(rig: Rig, like: Address, calls: int, path: str = "/") -> Measure:
    """One connection and one request at a time, in the protocol of the origin's port `like`."""
    scheme = "https" if like == HTTPS else "http"
    # Windows of 4 MB. With h2load's 1 GB, nginx takes its own queue of frames for a flood.
    options = ["-w22", "-W22"] if like == HTTP2 else ["--h1"]

    def measure(contender: Contender) -> tuple[int, float]:
        libraries = "" if contender.guard or contender.name == BYSTANDER else UNPROBED
        report = rig.execute(
            contender, "env", f"LD_LIBRARY_PATH={libraries}", "h2load",
            *options, f"-n{calls}", f"{scheme}://{contender.to}{path}")
        # The rate has more digits than the time, unless it is tiny.
        found = re.search(r"finished in ([\d.]+)(\w+), ([\d.]+) req/s", report)
        assert found and f"status codes: {calls} 2xx" in report, report
        assert f"({calls * peers.SIZES.get(path, 3)}) data" in report, report
        return calls, 1e9 / float(found[3]) if calls > 1 else float(found[1]) * UNIT_NS[found[2]]
    return measure


def prepare(rig: Rig, ours: Contender, measure: Measure, protocol: str) -> None:
    """Calls until netbreaker has found the library and reads statuses, then counts afresh."""
    assert ours.guard
    for _ in range(20):
        with pinned(CPUS[0]):
            measure(ours)
        if ours.guard.totals()[protocol]:
            ours.guard.calls = ours.guard.settled_successes()
            return
    raise AssertionError(f"netbreaker never saw {protocol}: {ours.guard.totals()}")


def beside_haproxy(rig: Rig, to: Address, protocol: str, at_most: float) -> Iterator[Figure]:
    peers.origin(rig)
    proxies = list(in_each_place(lambda name: peers.haproxy(rig, name, to), "HAProxy"))
    hide_libssl(rig)
    ours = rig.protected(to, inspect_tls=to == HTTPS)
    bystanders = [rig.direct(to, BYSTANDER)] if to == HTTPS else []
    contenders = [rig.direct(to), ours, *bystanders, *proxies]
    measure = h2load(rig, to, 2000)
    prepare(rig, ours, measure, protocol)
    results = rig.time_calls(contenders, measure, rounds=50)
    confirm_healthy(contenders)
    peers.confirm_keep_alive(rig)
    yield from additions(results)
    yield from against_proxies(results, "netbreaker", at_most)


def http2(rig: Rig) -> Iterator[Figure]:
    """Time of an HTTP/2 request"""
    return beside_haproxy(rig, HTTP2, "http2", 1 / 10)


def https(rig: Rig) -> Iterator[Figure]:
    """Time of an HTTPS request, with `inspect_tls`"""
    return beside_haproxy(rig, HTTPS, "https", 1 / 5)


def download(rig: Rig) -> Iterator[Figure]:
    """Time of a 1 GB download"""
    peers.origin(rig)
    hide_libssl(rig)
    app, guard = rig.protect(inspect_tls=True)
    for name, protocol, to in (("HTTP/1", "http1", HTTP1), ("HTTP/2", "http2", HTTP2),
                               ("HTTPS", "https", HTTPS)):
        ours = Contender("netbreaker", app.path, to, guard)
        measure = h2load(rig, to, 1, "/1GB")
        prepare(rig, ours, measure, protocol)
        results = rig.time_calls([rig.direct(to), ours], measure, rounds=9)
        guard.confirm_healthy()
        yield Figure(f"{name}, direct", results["direct"], milliseconds)
        yield Figure(f"{name}, added by netbreaker",
                     over(added(results, "netbreaker"), results["direct"]), percent, 0.05)
