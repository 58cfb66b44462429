# SPDX-License-Identifier: BSD-2-Clause
"""Plain clients. Each call returns what its caller saw: a status, or a word for the error."""

import errno
import http.client
import socket

from .waiting import PATIENCE_S, scaled

CONNECTED = "connected"
CLOSED = "closed"
TIMED_OUT = "timed out"
# A refusal looks the same, so check also that the server was listening, or saw no SYN.
REJECTED = "ECONNREFUSED"


def outcome(action, *arguments):
    """The result of action(), or else CLOSED, TIMED_OUT or the name of its errno."""
    try:
        return action(*arguments)
    except (http.client.RemoteDisconnected, http.client.IncompleteRead):
        return CLOSED
    except OSError as error:
        return errno.errorcode[error.errno] if error.errno else TIMED_OUT


class Connection:
    """One keep-alive HTTP/1.1 connection, which never retries or reconnects."""

    def __init__(self, sock):
        self.socket = sock
        self.response = None
        self.body = None
        self._method = "GET"

    def send(self, path="/", method="GET", body=b"", headers=None):
        fields = {"Host": "test", **({"Content-Length": len(body)} if body else {}),
                  **(headers or {})}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self._method = method
        self.socket.sendall(f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + body)

    def receive(self):
        """Reads one response into .response and .body; returns its status or an error's word."""
        def read():
            with http.client.HTTPResponse(self.socket, method=self._method) as self.response:
                self.response.begin()
                self.body = self.response.read()
                return self.response.status
        return outcome(read)

    def request(self, path="/", method="GET", body=b"", headers=None):
        return outcome(self.send, path, method, body, headers) or self.receive()

    def close(self):
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Caller:
    """The calls that can be made from whatever has a socket(). `to` is a server or an Address."""

    def connect(self, to, timeout=None):
        """Returns a connected socket, or raises. A timeout that is given is not scaled."""
        sock = self.socket(to.family)
        try:
            sock.settimeout(timeout or scaled(PATIENCE_S))
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sock.connect((to.ip, to.port))
        except OSError:
            sock.close()
            raise
        return sock

    def knock(self, to, timeout=None):
        """Connects and closes, like a TCP health check: CONNECTED or an error's word."""
        return outcome(lambda: self.connect(to, timeout).close() or CONNECTED)

    def keep_alive(self, to, timeout=None):
        return Connection(self.connect(to, timeout))

    def get(self, to, path="/", timeout=None, **request):
        """One request on a new connection: its status, or an error's word."""
        def call():
            with self.keep_alive(to, timeout) as connection:
                return connection.request(path, **request)
        return outcome(call)

    def get_many(self, count, to, path="/", **options):
        return [self.get(to, path, **options) for _ in range(count)]
