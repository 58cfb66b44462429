# SPDX-License-Identifier: BSD-2-Clause
"""Both ends of an HTTP/2 connection in the hands of one test, which so sets the order of frames."""

import select
import socket

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived
from h2.settings import SettingCodes, Settings

from harness import outcome, scaled
from harness.waiting import PATIENCE_S

GRPC = {"content-type": "application/grpc"}
MOST_STREAMS = 10000


class End(H2Connection):
    def __init__(self, sock, client_side):
        super().__init__(H2Configuration(client_side))
        self.local_settings = Settings(client_side,
                                       {SettingCodes.MAX_CONCURRENT_STREAMS: MOST_STREAMS})
        self.sock, self.events, self.byte_by_byte = sock, [], False
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.initiate_connection()

    def flush(self, peer, data=b""):
        """Returns once the peer has read all that was due, or raises if this end is aborted."""
        data = self.data_to_send() + data
        size = 1 if self.byte_by_byte else 16384
        for piece in (data[at:at + size] for at in range(0, len(data), size)):
            self.sock.sendall(piece)
            heard = peer.sock.recv(len(piece), socket.MSG_WAITALL)
            peer.events += peer.receive_data(heard)
            assert heard == piece


class Pair:
    """Every step returns when the other end has seen it."""

    def __init__(self, caller, listener, server_first=False):
        self.client = End(caller.connect(listener), True)
        assert select.select([listener.sock], [], [], scaled(PATIENCE_S))[0]
        self.server = End(listener.accept(), False)
        if server_first:
            self.to_client()
        self.to_server()
        self.to_client()

    def to_server(self):
        self.client.flush(self.server)

    def to_client(self, raw=b""):
        self.server.flush(self.client, raw)

    @property
    def requests(self):
        return sum(isinstance(event, RequestReceived) for event in self.server.events)

    def ask(self, end=True):
        """The new stream, or the name of the error with which the client's socket was aborted."""
        stream = self.client.get_next_available_stream_id()
        self.client.send_headers(stream, [(":method", "POST"), (":scheme", "http"),
                                          (":authority", "test"), (":path", "/")], end)
        if outcome(self.to_server) is None:
            return stream
        return outcome(self.client.sock.recv, 1)

    def answer(self, stream, status=200, headers=None, end=True):
        """With no status, `headers` are trailers."""
        fields = ({":status": str(status)} if status else {}) | (headers or {})
        self.server.send_headers(stream, list(fields.items()), end)
        self.to_client()

    def calls(self, *statuses):
        for status in statuses:
            self.answer(self.ask(), status)

    def body(self, stream, data=b"", end=True):
        self.server.send_data(stream, data, end)
        self.to_client()

    def reset(self, stream, code):
        self.server.reset_stream(stream, code)
        self.to_client()

    def cancel(self, stream):
        self.client.reset_stream(stream, 8)
        self.to_server()


class Listener:
    def __init__(self, lab, ip="127.0.0.1"):
        self.address = lab.local.unused_address(ip)
        self.ip, self.port, self.family = *self.address, self.address.family
        self.sock = lab.enter_context(socket.create_server(self.address, family=self.family))
        self._lab = lab

    def __str__(self):
        return str(self.address)

    def accept(self):
        return self._lab.enter_context(self.sock.accept()[0])
