# SPDX-License-Identifier: BSD-2-Clause
"""The commands of docs/bpftool.md do what that page says."""

import json
import os
import pathlib
import re

from stories import TRIPS, trip

PAGE = (pathlib.Path(__file__).parents[2] / "docs/bpftool.md").read_text()


def test_each_example_shows_what_it_promises(lab, app):
    server = lab.http_server()
    trip(app, lab.protect(app, **TRIPS), server)

    programs, not_closed, circuit, control = [
        lab.run("env", f"CGROUP_DIRECTORY={app.path}", "sh", "-ec", example).stdout
        for example in re.findall(r"```sh\n(.*?)```", PAGE, re.S)]

    assert len(re.findall(r"\bnb_\w+", programs)) == 6
    assert json.loads(not_closed) == {"state": "NB_OPEN", "address": [127, 0, 0, 1],
                                      "port": server.port}
    assert "NB_OPEN" in circuit
    assert json.loads(control)[0]["value"]["off"] == "NB_ON"


def test_every_pinned_map_is_described(lab, app):
    lab.protect(app)
    described = re.findall(r"^\| `(nb_\w+)`", PAGE, re.M)

    assert set(os.listdir("/sys/fs/bpf/netbreaker/maps")) == set(described)
