# SPDX-License-Identifier: BSD-2-Clause
"""A gRPC server or client: grpc_peer.py serve|call ADDRESS. grpc_peer.go behaves alike.

A request is "MESSAGES CODE PAUSE_MS": send so many messages, pause, and end with this status. The
server prints each request. The client takes lines of "DEADLINE_MS REQUEST", and prints each status.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

CODES = {code.value[0]: code for code in grpc.StatusCode}


def obey(request, context):
    sys.stdout.write(request.decode() + "\n")
    sys.stdout.flush()
    messages, code, pause_ms = map(int, request.split())
    yield from [b"message"] * messages
    time.sleep(pause_ms / 1000)
    context.set_code(CODES[code])


def serve(address):
    methods = {"Obey": grpc.unary_stream_rpc_method_handler(obey)}
    server = grpc.server(ThreadPoolExecutor(32),
                         [grpc.method_handlers_generic_handler("test.Peer", methods)])
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


def call(address):
    back_off = [(f"grpc.{which}_reconnect_backoff_ms", 100) for which in ["initial", "max"]]
    method = grpc.insecure_channel(address, back_off).unary_stream("/test.Peer/Obey")
    for line in sys.stdin:
        deadline_ms, request = line.strip().split(" ", 1)
        try:
            list(method(request.encode(), timeout=int(deadline_ms) / 1000))
            print(0, flush=True)
        except grpc.RpcError as error:
            print(error.code().value[0], flush=True)


if __name__ == "__main__":
    {"serve": serve, "call": call}[sys.argv[1]](sys.argv[2])
