# SPDX-License-Identifier: BSD-2-Clause
"""Calls inside TLS that end badly through no fault of the server, and must not count against it."""

import socket
import time

import pytest
from harness import Hangup, scaled
from stories import NEVER_TRIPS, expect_counts
from test_false_alarms import HALF_UPLOADS
from tls_lab import private_openssl, script  # noqa: F401

IMPATIENT = "client_header_timeout 1500ms; client_body_timeout 1500ms;"
UPLOADS = "location /ok { return 200; } location / { proxy_pass http://127.0.0.1:1; }"
ENDINGS = {
    "caller closes": "time.sleep(0.4)",
    "caller says goodbye": "time.sleep(0.4); secured.unwrap()",
    "server closes": "secured.recv(1)",
}


@pytest.mark.parametrize("upload", HALF_UPLOADS)
def test_an_upload_that_its_caller_never_finishes_is_ignored(app, tls, upload):
    server = tls.nginx(server=UPLOADS, http=IMPATIENT)
    daemon = tls.protect(app, cancel_grace="200ms")

    for done, ending in enumerate(ENDINGS.values(), 1):
        app.run(*script(tls, server, f"""
            secured = connect()
            secured.sendall(GET.replace(b" / ", b" /ok "))
            assert b" 200 " in secured.recv(1000)
            secured.sendall({HALF_UPLOADS[upload]})
            try:
                {ending}
            except OSError:
                pass
            secured.close()
            """))
        expect_counts(daemon, server, successes=done, ignored=done)


def test_so_is_one_that_the_server_ends_behind_its_session_tickets(app, tls):
    server = tls.nginx(server=UPLOADS, http=IMPATIENT)
    daemon = tls.protect(app)

    app.run(*script(tls, server, f"""
        secured = connect()
        secured.sendall({HALF_UPLOADS["length"]})
        assert not secured.recv(1)
        """))

    expect_counts(daemon, server, ignored=1)


def test_an_upload_that_the_server_stops_reading_is_a_failure(app, tls):
    server = tls.nginx(server=UPLOADS)
    daemon = tls.protect(app, cancel_grace="200ms")

    app.run(*script(tls, server, f"""
        import os, signal
        secured = connect()
        secured.sendall(GET.replace(b" / ", b" /ok "))
        secured.recv(1000)
        os.kill({server.process.pid}, signal.SIGSTOP)
        secured.settimeout({scaled(1.5)})
        try:
            secured.sendall(b"POST / HTTP/1.1\\r\\nContent-Length: 99000000\\r\\n\\r\\n")
            secured.sendall(bytes(50_000_000))
        except TimeoutError:
            secured.close()
        """))

    expect_counts(daemon, server, successes=1, failures=1)


def test_a_keep_alive_race_is_ignored_however_late_the_caller_closes(app, tls):
    def answer_and_linger(request):
        request.socket.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
        socket.socket.shutdown(request.socket, socket.SHUT_WR)
        return Hangup.NEVER

    server = tls.server(answer_and_linger)
    daemon = tls.protect(app, cancel_grace="200ms")

    app.run(*script(tls, server, """
        import select
        secured = connect()
        secured.sendall(GET)
        assert b" 204 " in secured.recv(1000)
        select.select([secured], [], [])
        secured.sendall(GET)
        time.sleep(0.5)
        secured.close()
        """))

    expect_counts(daemon, server, successes=1, ignored=1)


def test_a_close_that_overtakes_the_answer_is_no_hangup(lab, app, tls):
    def answer(request):
        losses.append(lab.drop_matching(f"tcp sport {server.port} tcp flags & psh == psh "
                                        "numgen inc mod 1000 == 0"))
        request.socket.sendall(b"HTTP/1.1 200 OK\r\n")
        request.socket.sendall(b"Content-Length: 0\r\n\r\n")
        return Hangup.CLOSE

    losses = []
    server = tls.server(answer)
    daemon = tls.protect(app)

    assert app.run(*tls.curl(server.url)).stderr == "200\n"

    assert losses[0].packets == 1
    expect_counts(daemon, server, successes=1)


H2_CLIENT = """
    import h2.connection
    context.set_alpn_protocols(["h2"])
    secured, client = connect(), h2.connection.H2Connection()
    client.initiate_connection()
    for stream in range(1, 7, 2):
        client.send_headers(stream, [(":method", "POST"), (":scheme", "https"),
                                     (":authority", "test"), (":path", "/")], {ends})
    secured.sendall(client.data_to_send())
    while secured.recv(65536):
        pass
    """


def test_http2_uploads_that_their_caller_never_finishes_are_ignored(app, tls):
    server = tls.nginx(listen="http2", server=UPLOADS, http=IMPATIENT + "keepalive_timeout 100ms;")
    daemon = tls.protect(app, **NEVER_TRIPS)

    app.run(*script(tls, server, H2_CLIENT.format(ends=False)))

    expect_counts(daemon, server, ignored=3)


@pytest.mark.parametrize("graceful, counts", [(True, {"ignored": 3}), (False, {"failures": 3})])
def test_http2_long_polls_fail_at_a_close_unless_it_was_announced(lab, app, tls, graceful, counts):
    upstream = lab.http_server(Hangup.NEVER)
    server = tls.nginx(listen="http2", server=f"""keepalive_requests {3 if graceful else 100};
                       location / {{ proxy_pass {upstream.url}; }}""")
    daemon = tls.protect(app, **NEVER_TRIPS)
    client = app.start(*script(tls, server, H2_CLIENT.format(ends=True)))
    client.wait_ready(lambda: len(upstream.requests) == 3)

    time.sleep(0.3)
    server.stop()
    client.finish()

    expect_counts(daemon, server, **counts)
