# SPDX-License-Identifier: BSD-2-Clause
"""The manual pages and the shell completion keep up with the program."""

import re

import pytest

from harness import NETBREAKER, ROOT

PACKAGE = ROOT / "tools/package"
COMPLETE = """
source /usr/share/bash-completion/bash_completion
source "$0"
COMP_LINE=$* COMP_POINT=${#COMP_LINE} COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_netbreaker
printf '%s\\n' "${COMPREPLY[@]}"
"""


def completions(lab, *words):
    done = lab.run("bash", "-c", COMPLETE, PACKAGE / "completion.bash", NETBREAKER, *words,
                   cwd=lab.dir)
    return set(done.stdout.split())


def test_the_manual_has_every_command_with_every_option(lab):
    entries = re.findall(r"^\*(\w+)\*(.*)", (PACKAGE / "netbreaker.8.scd").read_text(), re.M)
    commands = re.findall(r"^  (\w+) ", lab.netbreaker("--help").stdout, re.M)
    assert "daemon" in commands
    for command in commands:
        usage = lab.netbreaker(command, "--help").stdout.splitlines()[0]
        documented = " ".join(rest for name, rest in entries if name == command)
        assert command in dict(entries)
        assert [option for option in re.findall(r"--[\w-]+", usage)
                if option not in documented] == [], command


def test_the_manual_has_every_policy_key(lab):
    manual = (PACKAGE / "netbreaker-policy.5.scd").read_text().replace("\\_", "_")
    effective = lab.netbreaker("check", PACKAGE / "policy.yaml").stdout
    keys = set(re.findall(r"^[ -]*(\w+):", effective, re.M))
    assert "failure_rate" in keys
    assert [key for key in keys if f"*{key}*" not in manual] == []


@pytest.mark.parametrize("words, offered", [
    (["re"], {"reload", "reset"}),
    (["status", "--j"], {"--json"}),
    (["force", ""], {"open", "closed", "shed"}),
    (["check", ""], {"mine.yaml"}),
    (["daemon", "-c", "m"], {"mine.yaml"}),
])
def test_completion(lab, words, offered):
    lab.write_policy("", "mine.yaml")
    assert completions(lab, *words) == offered


def test_completion_offers_what_the_daemon_has_seen(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app)
    app.get(server)
    daemon.circuit(server)
    assert completions(lab, "explain", "") == {str(server)}
    assert completions(lab, "force", "open", "") == {"app", str(server)}
