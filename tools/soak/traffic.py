# SPDX-License-Identifier: BSD-2-Clause
"""Clients that call in the background, and can be held between two calls."""

import contextlib
import threading
import time
from typing import Callable, Iterator, NamedTuple


class Client(NamedTuple):
    """`call` raises if what it saw breaks a promise."""

    name: str
    call: Callable[[], None]
    pause_s: float


class Traffic:
    """A thread for each client. They call only within flowing()."""

    def __init__(self, clients: list[Client]) -> None:
        self._changed = threading.Condition()
        self._flowing = False
        self._under_way = 0
        self._broken: list[tuple[str, Exception]] = []
        for client in clients:
            threading.Thread(target=self._repeat, args=[client], daemon=True).start()

    def _repeat(self, client: Client) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._flowing)
                self._under_way += 1
            try:
                client.call()
            except Exception as error:
                self._broken.append((client.name, error))
            with self._changed:
                self._under_way -= 1
                self._changed.notify_all()
            time.sleep(client.pause_s)

    @contextlib.contextmanager
    def flowing(self) -> Iterator[None]:
        """Ends with no call under way, and raises if any client did."""
        with self._changed:
            self._flowing = True
            self._changed.notify_all()
        try:
            yield
        finally:
            self._flowing = False
        with self._changed:
            self._changed.wait_for(lambda: not self._under_way)
        for name, error in self._broken:
            raise AssertionError(f"the client {name} saw something wrong") from error
