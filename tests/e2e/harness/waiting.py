# SPDX-License-Identifier: BSD-2-Clause
"""Time in tests: waiting for conditions, with limits that stretch on a slow machine."""

import os
import time

SLOWDOWN = float(os.environ.get("NB_TEST_SLOWDOWN", "1"))
PATIENCE_S = 15


def scaled(seconds):
    return seconds * SLOWDOWN


def wait_until(condition, what="the condition", timeout=PATIENCE_S, interval=0.02):
    """Returns the first true result of condition(). `what` may be a function, called on failure."""
    deadline = time.monotonic() + scaled(timeout)
    while True:
        last_try = time.monotonic() >= deadline
        if result := condition():
            return result
        if last_try:
            raise AssertionError(
                f"waited {scaled(timeout):g}s for {what() if callable(what) else what}")
        time.sleep(interval)


def holds_for(seconds, condition, what="the condition", interval=0.05):
    """Fails as soon as condition() is false, within a time that is not scaled."""
    watch = Stopwatch()
    while True:
        assert condition(), f"{what} stopped holding after {watch.seconds:.2f}s"
        if watch.seconds >= seconds:
            return
        time.sleep(interval)


class Stopwatch:
    def __init__(self):
        self.started = time.monotonic()

    @property
    def seconds(self):
        return time.monotonic() - self.started
