# SPDX-License-Identifier: BSD-2-Clause
"""Outcomes inside TLS, with inspect_tls, for real clients."""

import ssl
import time

import pytest
from harness import Hangup, response, scaled, wait_until
from tls_lab import private_openssl, script  # noqa: F401

RATE_ONLY = {"consecutive_failures": "off", "jitter": "0%"}
NEVER_OPENS = {"min_calls": 10000, **RATE_ONLY}


def test_o9_without_inspect_tls_a_503_is_not_visible_and_nothing_is_probed(lab, app, tls):
    server = tls.server(503)
    daemon = lab.protect(app)
    assert app.run(*tls.curl(*[server.url] * 3)).stderr.split() == ["503"] * 3
    daemon.expect(server, protocols=["tls"], status_visible=False, successes=1, failures=0)
    assert "inspect_tls" not in daemon.log


@pytest.mark.parametrize("newest", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3],
                         ids=lambda version: version.name)
def test_each_curl_counts_by_its_status_and_its_handshake_not_at_all(app, tls, newest):
    server = tls.server(newest=newest)
    daemon = tls.protect(app, window="6 calls", open_for="60s", **RATE_ONLY)
    for status in (200, 404, 200, 503, 500, 502):
        assert app.run(*tls.curl(f"{server.url}/status/{status}")).stderr == f"{status}\n"
    daemon.expect(server, state="open", successes=3, failures=3, ignored=0, protocols=["https"],
                  status_visible=True)
    assert app.run(*tls.curl(server.url), check=False).returncode == 7
    assert server.connections == 6


@pytest.mark.parametrize("kind", ["requests", "asyncio", "node"])
def test_a_pooled_client_trips_is_stopped_and_recovers(app, tls, kind):
    server = tls.server()
    daemon = tls.protect(app, window="4 calls", failure_rate="100%", probes=2, open_for="2s",
                         **RATE_ONLY)
    client = tls.client(kind, app, server)
    if kind == "node":  # its OpenSSL is its own, and is found when it first connects
        client.get()
        daemon.wait_log("through .*/node")
    assert client.get() == 200
    time.sleep(0.3)  # status is up to 200 ms old
    before = daemon.circuit(server)["successes"]
    assert client.get_many(5) == [200] * 5
    daemon.expect(server, successes=before + 5, failures=0)

    server.reply = 503
    assert client.get_many(4) == [503] * 4
    daemon.wait_log("open")
    served = len(server.requests)
    assert client.get_many(2) == ["error"] * 2
    assert (len(server.requests), server.connections) == (served, 1)

    server.reply = 200
    daemon.expect(server, state="half-open")
    assert client.get_many(2) == [200] * 2
    daemon.expect(server, state="closed", failures=4)


def test_nginx_as_a_proxy_stops_passing_requests_to_a_failing_upstream(lab, app, tls):
    server = tls.server(503)
    daemon = tls.protect(app, window="5 calls", open_for="60s", **RATE_ONLY)
    proxy = tls.nginx(cgroup=app, http=f"upstream u {{ server {server}; keepalive 4; }}", server="""
        location / { proxy_pass https://u; proxy_http_version 1.1;
                     proxy_set_header Connection ""; }""")
    assert lab.run(*tls.curl("--http1.1", *[proxy.url] * 5)).stderr.split() == ["503"] * 5
    daemon.expect(server, state="open", failures=5, successes=0)
    assert lab.run(*tls.curl(*[proxy.url] * 3)).stderr.split() == ["502"] * 3
    assert (len(server.requests), server.connections) == (5, 1)


@pytest.mark.main_job
def test_p1_busy_pools_are_stopped_and_no_rejected_post_arrives(app, tls):
    server = tls.server(503)
    daemon = tls.protect(app, open_for="60s")
    answered = app.run(*script(tls, server, """
        import concurrent.futures, contextlib
        def post_until_stopped(number, secured):
            answered = []
            with contextlib.suppress(OSError):
                for serial in range(2000):
                    path = f"/{number}/{serial}"
                    head = f"POST {path} HTTP/1.1\\r\\nContent-Length: 2\\r\\n\\r\\n"
                    secured.sendall(head.encode())
                    secured.sendall(b"hi")
                    if b" 503 " not in secured.recv(4096):
                        break
                    answered.append(path)
            return answered
        pool = [connect() for _ in range(10)]
        with concurrent.futures.ThreadPoolExecutor(10) as threads:
            print(*sum(threads.map(post_until_stopped, range(10), pool), []))
        """)).stdout.split()
    assert 10 <= len(answered) < 2000
    assert sorted(request.path for request in server.requests) == sorted(answered)
    daemon.expect(server, state="open", rejected=10, still_passing=0)


def test_a_download_under_way_arrives_whole_and_the_next_request_is_stopped(lab, app, tls):
    def in_two_halves(request):
        whole = response(200, b"x" * 2_000_000)
        request.socket.sendall(whole[:1_000_000])
        wait_until(opened.exists, "the circuit to open")
        return whole[1_000_000:]

    opened = lab.dir / "opened"
    server = tls.server(in_two_halves)
    daemon = tls.protect(app)
    curl = app.start(*tls.curl(server.url, server.url))
    daemon.expect(server, successes=1)
    lab.netbreaker("force", "open", server)
    opened.touch()
    result = curl.finish()
    assert (len(result.stdout), result.stderr.split()) == (2_000_000, ["200", "000"])
    assert len(server.requests) == 1


def test_bodies_that_look_like_http_partial_writes_and_pipelining_miscount_nothing(app, tls):
    decoy = response(503) * 3000
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n"
    server = tls.server(chunked % (len(decoy), decoy))
    daemon = tls.protect(app, **NEVER_OPENS)
    app.run(*script(tls, server, """
        secured = connect()
        secured.settimeout(60)  # so that OpenSSL meets a full socket, and is asked again
        body = GET * 300_000
        secured.sendall(b"POST / HTTP/1.1\\r\\nContent-Length: %d\\r\\n\\r\\n" % len(body) + body)
        secured.sendall(GET.replace(b" / ", b" /status/500 ") * 2)
        secured.sendall(GET.replace(b"Host: test", b"Connection: close"))
        while secured.recv(1000):
            pass
        """))
    assert len(server.requests) == 4
    daemon.expect(server, successes=2, failures=2, ignored=0, unfollowed=0)


def test_an_answer_that_ends_with_its_connection_counts_once(lab, app, tls):
    server = lab.service()
    server.start("openssl", "s_server", "-www", "-accept", server, "-cert", tls.certificate,
                 "-key", tls.key)
    daemon = tls.protect(app)
    for _ in range(4):
        assert app.run(*tls.curl(f"https://{server}")).stderr == "200\n"
    daemon.expect(server, successes=4, failures=0, ignored=0, protocols=["https"])


def test_an_answer_that_waits_unread_is_neither_slow_nor_a_hang_up(app, tls):
    server = tls.server()
    daemon = tls.protect(app, slow_call=f"{scaled(0.5):g}s", **NEVER_OPENS)
    app.run(*script(tls, server, f"""
        kept, closed, abandoned = connect(), connect(), connect()
        kept.sendall(GET)
        closed.sendall(GET.replace(b"Host: test", b"Connection: close"))
        abandoned.sendall(GET)
        time.sleep({scaled(1.2)})
        assert b" 200 " in kept.recv(1000) and b" 200 " in closed.recv(1000)
        abandoned.close()
        """))
    daemon.expect(server, successes=2, ignored=1, failures=0, slow=0)


@pytest.mark.parametrize("hangup, reason", [(Hangup.CLOSE, "peer_closed"),
                                            (Hangup.RESET, "peer_reset")])
def test_a_server_that_hangs_up_instead_of_answering_has_failed(app, tls, hangup, reason):
    server = tls.server(hangup, delay=0.2)
    daemon = tls.protect(app, **NEVER_OPENS)
    assert app.run(*tls.curl(server.url), check=False).stderr == "000\n"
    assert tls.client("requests", app, server).get() == "error"
    daemon.expect(server, failures_by_reason={reason: 2}, successes=0)


def test_a_hang_is_seen_through_the_session_tickets(app, tls):
    server = tls.server(Hangup.NEVER)
    daemon = tls.protect(app, slow_call="500ms", **NEVER_OPENS)
    app.start(*script(tls, server, "secured = connect(); secured.sendall(GET); secured.recv(1)"))
    daemon.expect(server, slow=1, successes=0)
    app.run(*tls.curl("--max-time", scaled(2), server.url), check=False)
    daemon.expect(server, slow=2, failures_by_reason={"caller_timeout": 1}, successes=0)


def test_a_caller_that_says_goodbye_early_has_only_cancelled(app, tls):
    server = tls.server(lambda request: request.socket.recv(1) or Hangup.CLOSE)
    daemon = tls.protect(app, cancel_grace="30s", **NEVER_OPENS)
    app.run(*script(tls, server, """
        secured = connect()
        secured.sendall(GET)
        time.sleep(0.3)
        try:
            secured.unwrap()  # waits for the server to close
        except OSError:
            pass
        """))
    daemon.expect(server, successes=0, ignored=1, failures=0)


def test_another_protocol_inside_tls_keeps_its_connection_level_outcome(app, tls):
    server = tls.server()
    daemon = tls.protect(app, **NEVER_OPENS)
    app.start(*script(tls, server, """
        secured = connect()
        secured.sendall(b"*1 $4 ")
        secured.sendall(GET[:14])
        time.sleep(600)
        """))
    daemon.expect(server, successes=1, failures=0, protocols=["tls"], status_visible=False)


def test_a_server_in_the_same_workload_is_not_taken_for_the_client(app, tls):
    daemon = tls.protect(app, **NEVER_OPENS)
    server = tls.nginx(cgroup=app)
    server.fail()
    assert app.run(*tls.curl(*[server.url] * 5)).stderr.split() == ["503"] * 5
    daemon.expect(server, failures=5, successes=0, unfollowed=0)


@pytest.mark.parametrize("kind, name", [("go", "Go"), ("java", "Java")])
def test_runtimes_with_their_own_tls_are_named_and_keep_their_connections(app, tls, kind, name):
    server = tls.server(503)
    daemon = tls.protect(app, **NEVER_OPENS)
    client = tls.client(kind, app, server)
    assert client.get_many(3) == [503] * 3
    daemon.expect(server, successes=server.connections, failures=0, status_visible=False)
    assert daemon.status()["workloads"][0]["note"] == f"{name}: TLS not visible"


def test_a_pool_is_read_again_after_the_daemon_restarts(lab, app, tls):
    server = tls.server()
    daemon = tls.protect(app, slow_call=f"{scaled(1):g}s", **NEVER_OPENS)
    client = tls.client("requests", app, server)
    assert client.get() == 200
    daemon.kill()
    assert client.get() == 200
    daemon = lab.daemon()
    daemon.wait_log("libssl")
    assert client.get_many(3, "/status/503") == [503] * 3
    daemon.expect(server, failures=3, slow=0)
    assert server.connections == 1


def test_http2_streams_count_one_by_one_and_an_idle_connection_is_stopped(app, tls):
    server = tls.nginx(listen="http2")
    daemon = tls.protect(app, window="20 calls", failure_rate="100%", open_for="60s", **RATE_ONLY)
    load = app.run("h2load", "-n", 200, "-c", 2, "-m", 10, server.url).stdout
    assert "Application protocol: h2" in load and "200 2xx" in load
    daemon.expect(server, successes=200, failures=0, ignored=0, protocols=["https"])

    server.fail()
    statuses = app.run(*tls.curl("--http2", "--rate", "20/s", *[server.url] * 30),
                       check=False).stderr.split()
    answered = statuses.count("503")
    assert 20 <= answered < 30 and statuses[answered:] == ["000"] * (30 - answered)
    assert [line.count("HTTP/2.0") for line in server.requests] == [1] * (200 + answered)
    daemon.expect(server, state="open", rejected=lambda count: count >= 30 - answered)


def test_an_http2_answer_just_before_the_close_is_no_hang_up(app, tls):
    server = tls.nginx(listen="http2", server="keepalive_timeout 0; return 200;")
    daemon = tls.protect(app, **NEVER_OPENS)
    for _ in range(5):
        assert app.run(*tls.curl("--http2", server.url)).stderr == "200\n"
    daemon.expect(server, successes=5, failures=0, ignored=0)


def test_http2_streams_that_hang_are_slow_and_then_given_up(lab, app, tls):
    server = tls.nginx(listen="http2",
                       server=f"location / {{ proxy_pass {lab.http_server(Hangup.NEVER).url}; }}")
    daemon = tls.protect(app, slow_call="500ms", **NEVER_OPENS)
    app.run(*tls.curl("--http2", "--max-time", scaled(2), server.url), check=False)
    daemon.expect(server, slow=1, failures_by_reason={"caller_timeout": 1}, successes=0)
    app.start("h2load", "-n", 5, "-m", 5, server.url)
    daemon.expect(server, slow=6, successes=0)
