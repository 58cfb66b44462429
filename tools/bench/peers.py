# SPDX-License-Identifier: BSD-2-Clause
"""The server that is called, and what netbreaker is compared with: two proxies and empty hooks."""

import re
from pathlib import Path
from typing import Any

from harness import Address

from .rig import CPUS, Contender, Rig, output_of, pinned

HTTP1, HTTP2, HTTPS = (Address("127.0.0.1", port) for port in (80, 81, 443))
SIZES = {"/32MB": 32 * 10**6, "/1GB": 10**9}

ORIGIN = """
access_log off; sendfile on;
listen 81 http2;
listen 443 ssl;
ssl_certificate {pem}; ssl_certificate_key {pem}; ssl_protocols TLSv1.3;
location = / {{ return 200 "ok\\n"; }}
location = /fail {{ return 503; }}
location = /counts {{ stub_status; }}
location / {{ root {files}; }}
"""

# `observe` needs health checks. They go to the plain port, whatever the protocol.
HAPROXY = """
global
    nbthread 1
    maxconn 1000
defaults
    mode http
    http-reuse always
    timeout connect 5s
    timeout client 60s
    timeout server 60s
listen proxy
    bind {address} {bind}
    server origin {origin} {server} check port 80 inter 10s observe layer7
"""
HAPROXY_PROTOCOLS = {HTTP1: ("", ""), HTTP2: ("proto h2", "proto h2"),
                     HTTPS: ("ssl crt {pem}", "ssl verify none")}

NGINX_UPSTREAM = f"upstream origin {{ server {HTTP1}; keepalive 128; keepalive_requests 1000000; }}"
NGINX_PROXY = """
access_log off;
location / { proxy_pass http://origin; proxy_http_version 1.1; proxy_set_header Connection ""; }
"""

HOOKS = ("connect4", "connect6", "sock_ops", "ingress", "egress", "sock_release")


def pem(rig: Rig) -> Path:
    path: Path = rig.lab.dir / "bench.pem"
    if not path.exists():
        output_of("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                  "-nodes", "-subj", "/CN=bench", "-keyout", path, "-out", path)
    return path


def origin(rig: Rig, cpu: int = CPUS[0], more: str = "") -> Any:
    """One nginx on every loopback address, so that each address can be a circuit."""
    for name, size in SIZES.items():
        with open(f"{rig.lab.dir}{name}", "wb") as sparse:
            sparse.truncate(size)
    with pinned(cpu):
        return rig.lab.nginx(server=ORIGIN.format(pem=pem(rig), files=rig.lab.dir) + more,
                             ip="0.0.0.0", port=HTTP1.port)


def confirm_keep_alive(rig: Rig) -> None:
    """A proxy that connected afresh for each request would be no fair peer."""
    with rig.lab.outside.keep_alive(HTTP1) as connection:
        connection.request("/counts")
        _, connections, _, requests, *_ = map(int, re.findall(rb"\d+", connection.body))
    assert requests > 20 * connections, f"{connections} connections for {requests} requests"


def haproxy(rig: Rig, name: str, to: Address) -> Contender:
    service = rig.lab.service()
    bind, server = HAPROXY_PROTOCOLS[to]
    (service.directory / "haproxy.cfg").write_text(HAPROXY.format(
        address=service, bind=bind.format(pem=pem(rig)), origin=to, server=server))
    service.start("/usr/sbin/haproxy", "-db", "-f", "haproxy.cfg")
    return rig.direct(service.address, name)


def nginx(rig: Rig, name: str) -> Contender:
    return rig.direct(rig.lab.nginx(server=NGINX_PROXY, http=NGINX_UPSTREAM).address, name)


def empty_hooks(rig: Rig, to: Address) -> Contender:
    """The programs go with the cgroup, and their pins with the row's own bpffs."""
    cgroup, pins = rig.lab.cgroup("empty").path, Path("/sys/fs/bpf/empty")
    output_of("/usr/sbin/bpftool", "prog", "loadall", rig.options.programs / "empty.bpf.o", pins)
    for hook in HOOKS:
        output_of("/usr/sbin/bpftool", "cgroup", "attach", cgroup, hook, "pinned", pins / hook,
                  "multi")
    return Contender("empty hooks", cgroup, to)
