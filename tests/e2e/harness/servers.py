# SPDX-License-Identifier: BSD-2-Clause
"""Scriptable servers, on threads of the test, that record what they saw."""

import collections
import contextlib
import dataclasses
import enum
import http.client
import socket
import struct
import threading
import time


class Address(collections.namedtuple("Address", "ip port")):
    """str() gives it as a policy and `status` write it. Servers have the same attributes."""

    @property
    def family(self):
        return socket.AF_INET6 if ":" in self.ip else socket.AF_INET

    @property
    def url(self):
        return f"http://{self}"

    def __str__(self):
        return f"[{self.ip}]:{self.port}" if ":" in self.ip else f"{self.ip}:{self.port}"


class Listener:
    """Whatever listens at an address on a host."""

    def __init__(self, address, host):
        self.address, self.host = address, host
        self.ip, self.port = address
        self.family, self.url = address.family, address.url

    def __str__(self):
        return str(self.address)


def reset(sock):
    """Closes with RST."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def response(status=200, body=b"", headers=None):
    fields = {"Content-Length": len(body), **(headers or {})}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    phrase = http.client.responses.get(status, "")
    return f"HTTP/1.1 {status} {phrase}\r\n{head}\r\n".encode() + body


class TcpServer(Listener):
    """Calls handler(socket) on a thread for each connection, and closes it afterwards."""

    def __init__(self, handler, host, ip, port):
        self.handler = handler
        self.connections = 0
        self.stopping = threading.Event()
        self._peers = set()
        self._listen(Address(ip, port), host)

    def _listen(self, address, host):
        with host.entered():
            self.listener = socket.create_server(address, family=address.family, backlog=4096)
        super().__init__(Address(address.ip, self.listener.getsockname()[1]), host)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _accept(self):
        with contextlib.suppress(OSError), self.listener:
            while True:
                peer, _ = self.listener.accept()
                self.connections += 1
                self._peers.add(peer)
                threading.Thread(target=self._serve, args=[peer], daemon=True).start()

    def _serve(self, peer):
        with contextlib.suppress(OSError), peer:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.handler(peer)
        self._peers.discard(peer)

    def stop(self):
        """Closes every connection, and refuses new ones until start()."""
        with contextlib.suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        for peer in self._peers.copy():
            with contextlib.suppress(OSError):
                peer.shutdown(socket.SHUT_RDWR)
        self.stopping.set()

    def start(self):
        self.stopping.clear()
        self._listen(self.address, self.host)


class Hangup(enum.Enum):
    """Replies that are no answer."""

    CLOSE = enum.auto()
    RESET = enum.auto()
    NEVER = enum.auto()  # keeps the connection open, in silence


@dataclasses.dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    socket: socket.socket
    time: float  # time.monotonic() when its head had arrived
    body: bytes = b""


def _read_body(stream, headers):
    if headers.get("Transfer-Encoding", "").lower() != "chunked":
        return stream.read(int(headers.get("Content-Length", 0)))
    body = b""
    while size := int(stream.readline().partition(b";")[0].strip() or b"0", 16):
        body += stream.read(size + 2)[:-2]
    http.client.parse_headers(stream)
    return body


class HttpServer(TcpServer):
    """Answers keep-alive HTTP/1.1 as .reply says, after .delay seconds. Both may be changed.

    A reply is a status, raw bytes, a Hangup, or a function of the Request that returns one of
    these, or None after writing to request.socket itself. A path such as /status/503 overrides it.
    """

    def __init__(self, reply, delay, host, ip, port):
        self.reply, self.delay = reply, delay
        self.requests = []
        self._flowing = threading.Event()
        self._flowing.set()
        super().__init__(self._converse, host, ip, port)

    def hold(self):
        """Parks requests until release(). They then get the reply of that moment."""
        self._flowing.clear()

    def release(self):
        self._flowing.set()

    def stop(self):
        super().stop()
        self.release()

    def _converse(self, peer):
        with peer.makefile("rb") as stream:
            while len(words := stream.readline().decode("latin-1").split()) == 3:
                request = Request(*words[:2], http.client.parse_headers(stream), peer,
                                  time.monotonic())
                self.requests.append(request)
                request.body = _read_body(stream, request.headers)
                if not self._answer(request):
                    return

    def _answer(self, request):
        """Returns whether the connection stays open."""
        self._flowing.wait()
        if self.delay:
            self.stopping.wait(self.delay)
        _, asked, status = request.path.partition("/status/")
        reply = int(status) if asked else self.reply
        if callable(reply):
            reply = reply(request)
        if reply is Hangup.RESET:
            reset(request.socket)
        elif reply is Hangup.NEVER:
            self.stopping.wait()
        elif isinstance(reply, (int, bytes)):
            request.socket.sendall(response(reply) if isinstance(reply, int) else reply)
        return not isinstance(reply, Hangup) and request.headers.get("Connection") != "close"
