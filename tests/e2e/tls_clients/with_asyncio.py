# SPDX-License-Identifier: BSD-2-Clause
"""As with_requests.py, on asyncio's streams, where OpenSSL has memory BIOs and no socket."""

import asyncio
import re
import ssl
import sys
import urllib.parse


async def get(reader, writer, path):
    writer.write(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    await reader.readexactly(int(re.search(r"Content-Length: (\d+)", head)[1]))
    return head.split()[1]


async def main():
    url = urllib.parse.urlsplit(sys.argv[1])
    context = ssl.create_default_context(cafile=sys.argv[2])
    streams = None
    while path := (await asyncio.to_thread(sys.stdin.readline)).strip():
        try:
            streams = streams or await asyncio.open_connection(url.hostname, url.port, ssl=context)
            print(await get(*streams, path), flush=True)
        except (OSError, EOFError):
            streams = None
            print("error", flush=True)


asyncio.run(main())
