# SPDX-License-Identifier: BSD-2-Clause
"""`top`, as a real terminal shows it."""

import re

from harness import NETBREAKER, wait_until


class Terminal:
    def __init__(self, lab, command):
        self.lab = lab
        self.tmux("new-session", "-d", "-x", 140, "-y", 20, f"{command}; echo exit $?; sleep 600")

    def tmux(self, *arguments):
        return self.lab.run("tmux", "-u", "-f", "/dev/null", "-S", self.lab.dir / "tmux",
                            *arguments, env={"LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"}).stdout

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, pattern, meanwhile=lambda: None):
        def look():
            meanwhile()
            return re.search(pattern, screen := self.screen()) and screen
        return wait_until(look, lambda: f"/{pattern}/ in:\n{self.screen()}", interval=0.1)


def test_top_shows_sorts_resizes_and_quits(lab, app):
    good, bad = lab.http_server(200), lab.http_server(503)
    lab.protect(app, min_calls=5, open_for="1m", max_connections=7)
    top = Terminal(lab, f"{NETBREAKER} top")
    held = app.keep_alive(good)
    app.get(bad)
    top.wait_for(f"{bad} +closed")

    app.get_many(4, bad)
    top.wait_for(rf"BULKHEAD\napp/any +{bad} +open .*█")
    top.wait_for(rf"{good} +closed +[1-9][\d.]* +0 +0% +▁+ +<\w+ +<\w+ +1/7", held.request)
    assert "5 of 5 calls failed" in top.screen()

    top.tmux("send-keys", "Right")
    top.wait_for(rf"(?s)by CALLS/S\n.*{good}.*{bad}", held.request)
    top.tmux("send-keys", "r")
    top.wait_for(rf"(?s)reversed\n.*{bad}.*{good}", held.request)

    top.tmux("resize-window", "-x", 30, "-y", 8)
    top.wait_for(r"\nDESTINATION +STATE\n[\d.:]+ +\w+\n[\d.:]+ +\w+\n")
    top.tmux("resize-window", "-x", 2, "-y", 2)
    top.tmux("resize-window", "-x", 140, "-y", 20)
    top.wait_for(rf"(?s)P50 +P99 +BULKHEAD\n.*{bad}")
    top.tmux("send-keys", "q")
    top.wait_for("exit 0")


def test_top_outlives_the_daemon(lab, app):
    server = lab.http_server()
    daemon = lab.protect(app)
    app.get(server)
    top = Terminal(lab, f"{NETBREAKER} top")
    top.wait_for(str(server))

    daemon.kill()
    assert str(server) not in top.wait_for("the daemon has died")
    lab.daemon()
    top.wait_for(str(server), lambda: app.get(server))


def test_without_a_terminal_top_points_to_status(lab, app):
    lab.protect(app)
    result = lab.netbreaker("top", check=False)
    assert (result.returncode, result.stdout, "status" in result.stderr) == (1, "", True)
