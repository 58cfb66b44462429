# SPDX-License-Identifier: BSD-2-Clause
"""HTTP/2 and gRPC in clear text, as real clients and servers speak them."""

import hashlib
import itertools
import os
import re
import subprocess
import sys

import pytest

from harness import ROOT, helper, scaled, wait_until
from stories import NEVER_TRIPS, RECOVERS, TRIPS, at_least, call_until, duration, expect_counts

OK, DEADLINE_EXCEEDED, NOT_FOUND, INTERNAL, UNAVAILABLE = 0, 4, 5, 13, 14
LANGUAGES = ["python", "go"]
ORNATE = ["--padding=200", "--trailer=a: b", "--push=/=/index.html"]
CURL_COULD_NOT_CONNECT = 7


def nghttpd(lab, *options):
    server = lab.service()
    (server.directory / "index.html").write_text("ok\n")
    return server.start("/usr/sbin/nghttpd", "--no-tls", "-a", server.ip, "-d", ".", *options,
                        server.port)


def h2load(app, url, *options):
    """How many requests were answered with a 2xx status, and with a 5xx."""
    report = app.run("h2load", *options, url, check=False).stdout
    return tuple(map(int, re.search(r"(\d+) 2xx, .* (\d+) 5xx", report).groups()))


def curl(app, url, *options):
    return app.run("curl", "--http2-prior-knowledge", "-s", *options, url, check=False)


@pytest.mark.parametrize("options", [[], ORNATE], ids=["plain", "ornate"])
def test_every_request_of_h2load_to_nghttpd_counts_once(lab, app, options):
    server = nghttpd(lab, *options)
    daemon = lab.protect(app)

    assert h2load(app, server.url, "-n", 2000, "-c", 4, "-m", 20) == (2000, 0)

    expect_counts(daemon, server, successes=2000, unfollowed=0, status_visible=True)


def test_a_server_that_retires_its_connections_is_not_blamed(lab, app):
    server = lab.nginx(listen="http2", server='keepalive_requests 50; return 200 "ok";')
    daemon = lab.protect(app)

    answered, _ = h2load(app, server.url, "-n", 500, "-m", 8)

    assert answered >= 50
    daemon.expect(server, successes=answered, failures=0, unfollowed=0)


def test_curl_trips_is_rejected_and_recovers(lab, app):
    server = lab.nginx(listen="http2")
    daemon = lab.protect(app, **TRIPS)
    server.fail()

    for _ in range(5):
        assert curl(app, server.url, "-o", os.devnull, "-w", "%{http_code}").stdout == "503"
    daemon.expect(server, state="open", failures=5)
    assert curl(app, server.url).returncode == CURL_COULD_NOT_CONNECT
    assert len(server.requests) == 5

    server.heal()
    lab.netbreaker("reset", server)
    assert curl(app, server.url).stdout == "ok\n"
    expect_counts(daemon, server, successes=1, failures=5, state="closed")


def test_p1_a_busy_pool_stops_reaching_a_failing_server(lab, app):
    server = lab.nginx(listen="http2")
    daemon = lab.protect(app, open_for="10m")
    server.fail()

    _, failed = h2load(app, server.url, "-n", 100000, "-c", 10, "-m", 1)

    daemon.expect(server, state="open", still_passing=0, rejected=at_least(10))
    assert 20 <= failed == len(server.requests) < 10000


def test_large_bodies_arrive_whole_in_both_directions(lab, app):
    server = nghttpd(lab, "--echo-upload")
    daemon = lab.protect(app)
    (sent := lab.dir / "sent").write_bytes(os.urandom(20 << 20))

    curl(app, server.url, "--data-binary", f"@{sent}", "-o", got := lab.dir / "got")

    assert hashlib.sha1(got.read_bytes()).digest() == hashlib.sha1(sent.read_bytes()).digest()
    expect_counts(daemon, server, successes=1)


def grpc_peer(language):
    if language == "go":
        return [helper("grpc_peer")]
    return [sys.executable, ROOT / "tests/e2e/helpers/grpc_peer.py"]


def grpc_server(lab, language):
    server = lab.service()
    return server.start(*grpc_peer(language), "serve", server)


class Channel:
    def __init__(self, app, language, server):
        self.process = app.start(*grpc_peer(language), "call", server, stdin=subprocess.PIPE)

    def call(self, code=OK, messages=1, pause_s=0, deadline_s=scaled(15)):
        before = len(self.process.out.split())
        print(round(deadline_s * 1000), messages, code, round(pause_s * 1000),
              file=self.process.stdin, flush=True)
        return int(wait_until(lambda: self.process.out.split()[before:], "a status")[0])


@pytest.mark.parametrize("caller, callee", itertools.product(LANGUAGES, LANGUAGES))
def test_grpc_trips_is_stopped_on_its_channel_and_recovers(lab, app, caller, callee):
    server = grpc_server(lab, callee)
    daemon = lab.protect(app, **RECOVERS | {"open_for": duration(2), "open_for_max": duration(2)})
    channel = Channel(app, caller, server)
    for code in [OK, NOT_FOUND] * 3:
        assert channel.call(code) == code
    expect_counts(daemon, server, successes=6, status_visible=True)

    assert channel.call(INTERNAL, messages=0) == INTERNAL
    assert channel.call(INTERNAL, messages=3) == INTERNAL
    assert channel.call(UNAVAILABLE) == UNAVAILABLE
    daemon.expect(server, state="open", failures_by_reason={"grpc_status": 3})
    assert [channel.call() for _ in range(3)] == [UNAVAILABLE] * 3
    assert len(server.process.out.splitlines()) == 9

    call_until(OK, channel.call)
    assert [channel.call() for _ in range(2)] == [OK] * 2
    daemon.expect(server, state="closed", failures=3, unfollowed=0)


@pytest.mark.parametrize("language", LANGUAGES)
def test_grpc_deadlines_count_and_long_streams_do_not(lab, app, language):
    server = grpc_server(lab, language)
    daemon = lab.protect(app, **NEVER_TRIPS, slow_call=duration(0.6), cancel_grace=duration(0.8))
    channel = Channel(app, language, server)

    assert channel.call(pause_s=scaled(1)) == OK
    expect_counts(daemon, server, successes=1)
    assert channel.call(messages=0, pause_s=600, deadline_s=scaled(1)) == DEADLINE_EXCEEDED

    expect_counts(daemon, server, successes=1, slow=1, failures=1)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_stopped_grpc_server_shows_before_the_first_stream(lab, app, language):
    server = grpc_server(lab, language)
    daemon = lab.protect(app, **NEVER_TRIPS, slow_call="300ms")
    server.pause()

    assert Channel(app, language, server).call(deadline_s=scaled(1)) != OK

    daemon.expect(server, slow=at_least(1), successes=0)


def test_a_quiet_watch_that_a_proxy_resets_is_ignored(lab, app):
    proxy = lab.nginx(listen="http2", server=f"""location / {{
        grpc_pass {grpc_server(lab, "go")}; grpc_read_timeout {duration(1.5)}; }}""")
    daemon = lab.protect(app)

    assert Channel(app, "python", proxy).call(messages=1, pause_s=600) == INTERNAL

    expect_counts(daemon, proxy, ignored=1)
