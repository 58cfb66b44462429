# SPDX-License-Identifier: BSD-2-Clause
"""Many healthy calls under the defaults: load generators for bulk, and the real clients beside."""

from typing import Any

from .books import Book
from .scene import balance
from .steady import SECRET, Steady
from .traffic import Traffic


def _batch(lab: Any, steady: Steady) -> None:
    """About 100,000 calls. With TLS and the databases each call is a connection, and costs more."""
    run = steady.cgroup.run
    for requests, *arguments in (
            (40000, "--h1", "-c", 16, steady.http1.url),
            (15000, "--h1", "-c", 4, "-m", 4, steady.http1_v6.url),
            (5000, "--h1", "-c", 4, "-H", "Connection: close", steady.http1.url),
            (35000, "-c", 4, "-m", 8, steady.http2.url),
            (500, "--h1", "-c", 2, "-H", "Connection: close", f"https://{steady.tls}")):
        # h2load would name an IPv6 host without its brackets.
        report = run("h2load", "-H", ":authority: test", "-n", requests, *arguments,
                     timeout=300).stdout
        assert f" {requests} 2xx" in report, report
    run("redis-benchmark", *steady.redis_cli[1:], "-k", 0, "-c", 4, "-n", 4400, "echo", SECRET)
    script = lab.dir / "query.sql"
    script.write_text("select 1;")
    run("pgbench", "--no-vacuum", "--connect", "-t", 100, "-f", script, steady.postgres.url)


def run(lab: Any, calls: int) -> None:
    steady = Steady(lab)
    books: list[Book] = steady.books
    lab.protect(steady.cgroup)
    traffic = Traffic(steady.start_clients())
    counted = 0
    while counted < calls:
        with traffic.flowing():
            _batch(lab, steady)
        balance(lab, books)
        counted = sum(book.successes for book in books)
        print(f"{counted:>9,} calls", flush=True)
    print(*books, "No failure counted, and no call rejected.", sep="\n")
