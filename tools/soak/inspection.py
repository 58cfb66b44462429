# SPDX-License-Identifier: BSD-2-Clause
"""What the kernel says of the daemon and its objects, whatever `status` claims."""

import contextlib
import json
import re
from pathlib import Path
from typing import Any

PINS = Path("/sys/fs/bpf/netbreaker")


def bpftool(lab: Any, *arguments: Any) -> Any:
    return json.loads(lab.run("/usr/sbin/bpftool", "--json", *arguments).stdout.strip() or "[]")


def links_of(lab: Any, cgroup: Any) -> dict[str, int]:
    """The ids of the links on a cgroup, by hook."""
    return {link["attach_type"]: link["id"] for link in bpftool(lab, "link", "show")
            if link.get("cgroup_id") == cgroup.path.stat().st_ino}


def programs_below(lab: Any) -> dict[str, list[str]]:
    """The names of the programs on each of the lab's cgroups that has any."""
    return {row["cgroup"]: sorted(program["name"] for program in row["programs"])
            for row in bpftool(lab, "cgroup", "tree", lab.root.path)}


def pins() -> int:
    """Everything of ours in bpffs, staging directories included."""
    return sum(1 + len(list(top.rglob("*"))) for top in PINS.parent.glob(f"*{PINS.name}*"))


def descriptors(pid: int) -> list[str]:
    targets = []
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(str(entry.readlink()))
    return sorted(targets)


def objects_held(pid: int) -> set[tuple[str, int]]:
    """Each BPF object that a process has open, as ("map", id), ("prog", id) or ("link", id)."""
    held = set()
    for entry in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found = re.findall(r"^(map|prog|link)_id:\s*(\d+)", entry.read_text(), re.MULTILINE)
            held |= {(kind, int(number)) for kind, number in found}
    return held


def objects_alive(lab: Any) -> set[tuple[str, int]]:
    return {(kind, row["id"]) for kind in ("map", "prog", "link")
            for row in bpftool(lab, kind, "show") if "id" in row}


def heap_kb(pid: int) -> int:
    return int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def mapped_tables(pid: int) -> bytes:
    """The contents of the BPF maps that a process has mapped, the ring buffer among them."""
    content = b""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for row in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if row.endswith("bpf-map"):
                start, end = (int(bound, 16) for bound in row.split()[0].split("-"))
                memory.seek(start)
                content += memory.read(end - start)
    return content


def established(server_ports: set[int]) -> int:
    """The connections from this host to these ports."""
    rows = [row.split() for table in ("tcp", "tcp6")
            for row in Path("/proc/thread-self/net", table).read_text().splitlines()[1:]]
    return sum(state == "01" and int(remote[-4:], 16) in server_ports
               for _, _, remote, state, *_ in rows)
