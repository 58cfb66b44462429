# SPDX-License-Identifier: BSD-2-Clause
"""The settings and the steps that many tests share."""

import threading
import time

from harness import REJECTED, scaled, wait_until

# Five failures open a circuit, which then stays open.
TRIPS = {"min_calls": 5, "window": "5 calls", "open_for": "10m"}
# Half a second later it is half-open, and waits for its probes.
RECOVERS = TRIPS | {"open_for": "500ms", "open_for_max": "500ms", "probe_timeout": "10m"}
# For tests of counting alone.
NEVER_TRIPS = {"min_calls": 100000, "consecutive_failures": "off"}

# A circuit that opens between a connect and its request stops the request instead.
STOPPED = {REJECTED, "ECONNABORTED"}

LEASE_S = 5
STATUS_AGE_S = 0.2


def duration(seconds):
    """A policy's duration that stretches on a slow machine."""
    return f"{round(scaled(seconds) * 1000)}ms"


def at_least(least):
    return lambda value: value >= least


def times_opened(circuit):
    return circuit["transitions"]["open"]


def call_until(result, call, *arguments, interval=0.02):
    wait_until(lambda: call(*arguments) == result, f"a call that ends in {result}",
               interval=interval)


def trip(caller, daemon, server, **which):
    """Opens a closed circuit that is under TRIPS or RECOVERS, with no call to spare."""
    before = sum(map(times_opened, daemon.circuits(server, **which)))
    seen = caller.get_many(5, server, "/status/503")
    assert seen[0] == 503 and set(seen) <= {503, *STOPPED}
    return daemon.expect(server, transitions=lambda into: into["open"] > before, **which)


def expect_counts(daemon, to, successes=0, failures=0, slow=0, ignored=0, **fields):
    """The totals reach exactly these values, and go no further."""
    wanted = {"successes": successes, "failures": failures, "slow": slow, "ignored": ignored}
    daemon.expect(to, **wanted, **fields)
    time.sleep(STATUS_AGE_S)
    return daemon.expect(to, timeout=0, **wanted, **fields)


def expect_unharmed(daemon, to):
    """Nothing was held against the dependency."""
    time.sleep(STATUS_AGE_S)
    circuit = daemon.circuit(to)
    assert (circuit["state"], circuit["failures"], circuit["slow"], circuit["rejected"]) == (
        "closed", 0, 0, 0), circuit
    return circuit


def arrivals_until_rejected(call, every=0.15):
    """Starts calls at a steady pace, each on a thread, as independent users would, until one is
    rejected. Returns what those that have ended saw."""
    seen, threads = [], []

    def arrive():
        threads.append(threading.Thread(target=lambda: seen.append(call()), daemon=True))
        threads[-1].start()
        return REJECTED in seen

    wait_until(arrive, lambda: f"a rejection; the calls saw {seen}", interval=every)
    for thread in threads:
        thread.join()
    return seen


def health(daemon):
    """The daemon's own row of `status`."""
    return next(row for row in daemon.status()["processes"] if row["process"] == "daemon")


def echo(peer):
    """A handler for a TCP server that speaks no protocol that netbreaker knows."""
    while data := peer.recv(65536):
        peer.sendall(data)


def exchange(sock, data=b"ping\n"):
    sock.sendall(data)
    return sock.recv(65536)


def certificate(lab):
    """Returns a certificate for 127.0.0.1. Its key lies beside it."""
    path = lab.dir / "server.pem"
    lab.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1",
            "-keyout", f"{path}.key", "-out", path)
    return path


def https_nginx(lab, pem, **options):
    return lab.nginx(http=f"ssl_certificate {pem}; ssl_certificate_key {pem}.key;"
                          "ssl_protocols TLSv1.2 TLSv1.3;", listen="ssl", **options)
