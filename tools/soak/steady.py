# SPDX-License-Identifier: BSD-2-Clause
"""The workload whose dependencies are healthy: real servers and clients, under the defaults."""

from typing import Any, Callable

import real_clients
from stories import certificate

from .books import Book, Log
from .traffic import Client

# Travels in paths, bodies and queries, and must never be found in what netbreaker keeps.
SECRET = "s3cr3t-payload"

# Nothing closes an idle connection, so the pools last as long as the run.
NGINX_HTTP = ("keepalive_timeout 1d 86400; client_header_timeout 1d;"
              "log_format calls '$status $arg_id';")
NGINX_LOG = "access_log calls.log calls;"


def expecting(answer: str, call: Callable[[], str]) -> Callable[[], None]:
    def checked() -> None:
        said = call()
        assert answer in said, f"promise 3: expected {answer!r} from a healthy server: {said}"
    return checked


def nginx(lab: Any, http: str = "", **options: Any) -> Any:
    return lab.nginx(server=f'{NGINX_LOG} return 200 "{SECRET}";', http=NGINX_HTTP + http,
                     **options)


class Steady:
    def __init__(self, lab: Any) -> None:
        self._lab = lab
        self.cgroup = lab.cgroup("steady")
        self.pem = certificate(lab)
        self.http1 = nginx(lab)
        self.http1_v6 = nginx(lab, ip="::1")
        self.http2 = nginx(lab, listen="http2")
        self.tls = nginx(lab, f"ssl_certificate {self.pem}; ssl_certificate_key {self.pem}.key;",
                         listen="ssl")
        self.redis, self.postgres = lab.redis(), lab.postgres()
        self.redis_cli = ["redis-cli", "-h", self.redis.ip, "-p", self.redis.port]
        self.psql = ["psql", "--no-psqlrc", "--tuples-only", "--no-align", self.postgres.url]
        lab.run(*self.redis_cli, "config", "set", "loglevel", "verbose")
        lab.run(*self.psql, "-c", "alter system set log_connections = on",
                "-c", "select pg_reload_conf()", "-c", "select pg_sleep(0.2)")
        self.books = [
            self._requests("HTTP/1", self.http1), self._requests("IPv6", self.http1_v6),
            self._requests("HTTP/2", self.http2), self._requests("TLS", self.tls),
            self._connections("Redis", self.redis, "Accepted"),
            self._connections("PostgreSQL", self.postgres, "connection received")]

    def _requests(self, name: str, server: Any) -> Book:
        log = Log(server.directory / "calls.log")
        return Book(name, self.cgroup, server, lambda: len(log.new_lines()))

    def _connections(self, name: str, server: Any, words: str) -> Book:
        def so_far() -> int:
            return int((server.process.out + server.process.err).count(words))
        seen = so_far()

        def logged() -> int:
            nonlocal seen
            before, seen = seen, so_far()
            return seen - before
        return Book(name, self.cgroup, server, logged)

    def _command(self, answer: str, *command: Any) -> Callable[[], None]:
        return expecting(answer, lambda: str(self.cgroup.run(*command).stdout))

    def _session(self, command: list[Any], query: str) -> Callable[[], None]:
        return expecting(SECRET, real_clients.Session(self.cgroup, *command, prompt=query))

    def start_clients(self) -> list[Client]:
        """A call inside TLS is a connection, so that client makes one request on each."""
        pools = [Client(start.__name__,
                        expecting("200", start(self._lab, self.cgroup, server, "GET")), 0.2)
                 for start, server in (
                     (real_clients.python, self.http1), (real_clients.node, self.http1),
                     (real_clients.java, self.http1), (real_clients.go, self.http1_v6))]
        proxy = real_clients.nginx(self._lab, self.cgroup, self.http1, "POST")
        query = f"select '{SECRET}';"
        return [
            *pools, Client("nginx", expecting("200", proxy), 0.1),
            Client("curl", self._command(SECRET * 3, "curl", "-sS", "--data", SECRET,
                                         f"{self.http1.url}/{SECRET}/[1-3]"), 0.7),
            Client("curl over TLS", self._command(SECRET, "curl", "-sS", "--cacert", self.pem,
                                                  f"https://{self.tls}/{SECRET}"), 1),
            Client("h2load", self._command("12 2xx", "h2load", "-n", 12, "-m", 3,
                                           f"{self.http2.url}/{SECRET}"), 0.5),
            Client("redis-cli", self._command(SECRET, *self.redis_cli, "echo", SECRET), 0.5),
            Client("psql", self._command(SECRET, *self.psql, "-c", query), 1.5),
            Client("a Redis session", self._session(self.redis_cli, f"echo {SECRET}"), 0.2),
            Client("a PostgreSQL session", self._session(self.psql, query), 0.2)]
