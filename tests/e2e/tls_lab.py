# SPDX-License-Identifier: BSD-2-Clause
"""What tests of inspect_tls share: private copies to probe, a certificate, servers and clients."""

import shutil
import ssl
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import pytest
from harness import ROOT, wait_until
from harness.servers import HttpServer

SYSTEM_LIBSSL = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "libssl.so.3")
CLIENTS = Path(__file__).with_name("tls_clients")
PYTHON = "/usr/bin/python3"


class HttpsServer(HttpServer):
    """The harness's scriptable server, behind TLS."""

    context = None

    def _converse(self, peer):
        with self.context.wrap_socket(peer.dup(), server_side=True) as secured:
            super()._converse(secured)


class Client:
    """A program that makes one request for each line that it is given, and prints the outcome."""

    def __init__(self, cgroup, *command, **options):
        self.process = cgroup.start(*command, stdin=subprocess.PIPE, **options)
        self._answered = 0

    def get(self, path="/"):
        """The status, or "error"."""
        print(path, file=self.process.stdin, flush=True)
        self._answered += 1
        self.process.wait_ready(lambda: self.process.out.count("\n") >= self._answered, timeout=60)
        outcome = self.process.out.splitlines()[self._answered - 1]
        return int(outcome) if outcome.isdigit() else outcome

    def get_many(self, count, path="/"):
        return [self.get(path) for _ in range(count)]


class Tls:
    def __init__(self, lab):
        self.lab = lab
        self.certificate, self.key = lab.dir / "certificate.pem", lab.dir / "key.pem"
        self.libssl = self.make_private(SYSTEM_LIBSSL)
        lab.run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                "-nodes", "-subj", "/CN=test", "-addext", f"subjectAltName=IP:{lab.local.ip}",
                "-out", self.certificate, "-keyout", self.key)

    def make_private(self, path):
        """A uprobe belongs to a file, whoever maps it. So the test's world sees only a copy."""
        copy = Path(shutil.copy(path, self.lab.dir))
        self.lab.run("mount", "--bind", copy, Path(path).resolve())
        assert Path(path).samefile(copy)
        return copy

    def server(self, reply=200, delay=0, newest=ssl.TLSVersion.TLSv1_3):
        server = self.lab._server(HttpsServer, reply, delay)
        server.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.context.load_cert_chain(self.certificate, self.key)
        server.context.maximum_version = newest
        server.url = f"https://{server}"
        return server

    def nginx(self, listen="", http="", **options):
        server = self.lab.nginx(listen=f"ssl {listen}", **options, http=f"""{http}
            ssl_protocols TLSv1.2 TLSv1.3;
            ssl_certificate {self.certificate};
            ssl_certificate_key {self.key};""")
        server.url = f"https://{server}"
        return server

    def curl(self, *arguments):
        """A command that prints the status of each URL, or 000."""
        return ["curl", "--silent", "--cacert", self.certificate, "--write-out",
                "%{stderr}%{http_code}\n", *arguments]

    def client(self, kind, cgroup, server, **options):
        if kind == "node":
            node = shutil.which("node")
            self.make_private(node)
            command = [node, CLIENTS / "pool.js"]
        elif kind == "go":
            command = [self.lab.dir / "get"]
            self.lab.run("go", "build", "-o", *command, CLIENTS / "get.go", timeout=100,
                         env={"CGO_ENABLED": "0", "GOCACHE": ROOT / "build/go-cache"})
        elif kind == "java":
            command = ["java", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", CLIENTS / "Get.java"]
        else:
            command = [PYTHON, CLIENTS / f"with_{kind}.py"]
        return Client(cgroup, *command, server.url, self.certificate, **options)

    def protect(self, cgroup, **keys):
        """Starts the daemon, and returns once the probes are on libssl."""
        daemon = self.lab.protect(cgroup, inspect_tls=True, **keys)
        self.await_probes(daemon, cgroup)
        return daemon

    def await_probes(self, daemon, cgroup):
        """Left to itself, the daemon races the first handshake of the first process."""
        holder = cgroup.start(PYTHON, "-c", "import _ssl, _socket, time; _socket.socket(); "
                                            "time.sleep(600)")
        wait_until(lambda: str(SYSTEM_LIBSSL) in daemon.log, "the probes on libssl")
        holder.kill()


def script(tls, server, body):
    """A Python command in which connect() gives a blocking TLS socket to the server."""
    return PYTHON, "-c", textwrap.dedent(f"""
        import socket, ssl, sys, time
        context = ssl.create_default_context(cafile="{tls.certificate}")
        GET = b"GET / HTTP/1.1\\r\\nHost: test\\r\\n\\r\\n"
        def connect():
            return context.wrap_socket(socket.create_connection({tuple(server.address)}),
                                       server_hostname="{server.ip}")
        """) + textwrap.dedent(body)


def _refuse_fork(*arguments, **options):
    raise AssertionError("a fork of pytest maps the system's libssl, which must never be probed")


@pytest.fixture(name="tls")
def private_openssl(lab, monkeypatch):
    monkeypatch.setattr(type(lab.outside), "fork", _refuse_fork)
    return Tls(lab)
