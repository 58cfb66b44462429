# SPDX-License-Identifier: BSD-2-Clause
"""What is asked of netbreaker however it was installed."""

from pathlib import Path

from harness import REJECTED, wait_until

# CAP_DAC_READ_SEARCH, NET_ADMIN, SYS_PTRACE, SYS_ADMIN, PERFMON and BPF.
NEEDED_CAPABILITIES = sum(1 << bit for bit in (2, 12, 19, 21, 38, 39))


def trip(lab, app, server):
    server.reply = 503
    wait_until(lambda: app.get(server) == REJECTED, "a rejection")
    lab.expect(server, rejected=lambda count: count > 0)


def do_the_main_job(lab, app, server):
    assert app.get(server) == 200
    trip(lab, app, server)
    server.reply = 200
    wait_until(lambda: 200 in app.get_many(5, server) and lab.state(server) == "closed", "recovery")


def assert_least_privilege(pid):
    for thread in Path(f"/proc/{pid}/task").iterdir():
        fields = dict(line.split(":", 1) for line in (thread / "status").read_text().splitlines())
        for held in ("CapEff", "CapPrm", "CapBnd"):
            assert int(fields[held], 16) == NEEDED_CAPABILITIES, held
        assert int(fields["CapInh"], 16) == int(fields["CapAmb"], 16) == 0
        assert int(fields["NoNewPrivs"]) == 1
