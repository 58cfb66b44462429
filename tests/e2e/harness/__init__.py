# SPDX-License-Identifier: BSD-2-Clause
"""What tests import. Everything else is reached through the `lab` fixture (lab.py)."""

from .clients import CLOSED, CONNECTED, REJECTED, TIMED_OUT, Connection, outcome
from .product import NETBREAKER, ROOT, helper, policy, workload
from .servers import Address, Hangup, reset, response
from .waiting import SLOWDOWN, Stopwatch, holds_for, scaled, wait_until

__all__ = [
    "Address", "CLOSED", "CONNECTED", "Connection", "Hangup", "NETBREAKER", "REJECTED", "ROOT",
    "SLOWDOWN", "Stopwatch", "TIMED_OUT", "helper", "holds_for", "outcome", "policy", "reset",
    "response", "scaled", "wait_until", "workload",
]
