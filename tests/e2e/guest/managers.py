# SPDX-License-Identifier: BSD-2-Clause
"""Units and containers. test_managers.py runs these in a virtual machine that they may spoil."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, policy, wait_until
from harness.lab import Lab
from harness.namespaces import SCRATCH, mount

QUICK_TRIP = {"min_calls": 5, "open_for": "30m"}
IMAGE = Path("/run/image")
DOCKER_PATH = f"{ROOT}/build/docker/usr/bin:{ROOT}/build/docker/usr/sbin:{os.environ['PATH']}"
# The machine has no AppArmor tools, and compiling a seccomp filter is slow under emulation.
DETACHED = ["run", "--detach", "--stop-signal=KILL", "--security-opt=apparmor=unconfined",
            "--security-opt=seccomp=unconfined"]
FAILING_PAGE = "#!/bin/sh\nprintf 'HTTP/1.0 503 Down\\r\\nContent-Length: 0\\r\\n\\r\\n'\n"


def run(*command):
    done = subprocess.run([str(word) for word in command], text=True, stdout=subprocess.PIPE,
                          env=os.environ | {"PATH": DOCKER_PATH}, check=True)
    return done.stdout.strip()


@pytest.fixture(scope="module", autouse=True)
def machine():
    assert "NB_VM" in os.environ, "these tests are for a virtual machine: see test_managers.py"
    SCRATCH.mkdir()
    for state in (Path("/var/lib/docker"), Path("/var/lib/containers")):
        state.mkdir(exist_ok=True)
        mount("tmpfs", state)
    for directory in ("bin", "cgi-bin"):
        (IMAGE / directory).mkdir(parents=True)
    shutil.copy("/bin/busybox", IMAGE / "bin")
    for tool in ("sh", "wget", "httpd"):
        (IMAGE / "bin" / tool).symlink_to("busybox")
    (IMAGE / "cgi-bin/fail").write_text(FAILING_PAGE)
    (IMAGE / "cgi-bin/fail").chmod(0o755)
    run("tar", "-C", IMAGE, "-cf", f"{IMAGE}.tar", ".")


@pytest.fixture
def lab(session_cgroup):
    """In the machine's own namespaces, where the managers are."""
    with Lab(session_cgroup) as opened:
        opened.callback(opened.netbreaker, "cleanup")
        yield opened
        print(*(text for _, text in opened.evidence()))


class Client:
    """A shell loop for a unit or container to run: it fetches each URL that it is told to."""

    def __init__(self, name):
        self.directory = SCRATCH / name
        self.directory.mkdir()
        os.mkfifo(self.directory / "ask")
        self.volume = f"--volume={self.directory}:{self.directory}"
        self.command = ["/bin/sh", self.directory / "loop"]
        (self.directory / "loop").write_text(
            f"cd {self.directory}; while :; do read -r url <ask || continue\n"
            "busybox wget -q -O /dev/null $url 2>new; busybox mv new said; done\n")

    def get(self, url):
        said = self.directory / "said"
        (self.directory / "ask").write_text(f"{url}\n")
        wait_until(said.exists, "wget to finish")
        text = said.read_text()
        said.unlink()
        return 503 if " 503 " in text else "refused" if "Connection refused" in text else text


def wait_attached(daemon, *expected):
    """Each is a workload's name and an instance, or None."""
    def attached():
        return {(entry["name"], entry["instance"] or None)
                for entry in daemon.status()["workloads"] if entry["attached"]}
    wait_until(lambda: attached() == set(expected), lambda: daemon.status()["workloads"],
               interval=0.3)


def trip(daemon, client, url, **fields):
    assert [client.get(url) for _ in range(5)] == [503] * 5
    daemon.expect(state="open", **fields)
    assert client.get(url) == "refused"


def test_units_are_followed_through_starts_and_restarts(lab):
    server = lab.http_server(503, port=21000)
    daemon = lab.daemon(policy({"name": "plain", "unit": "cpu"},
                               {"name": "web", "unit": "shop-web@.service"}, defaults=QUICK_TRIP))
    assert {entry["problem"] for entry in daemon.status()["workloads"]} == {
        "no such unit is running"}

    # systemd escapes the first name, which a controller has too, and nests the others in slices.
    clients = {unit: Client(unit) for unit in ("cpu", "shop-web@1", "shop-web@2")}
    for unit in ("cpu", "shop-web@"):
        Path(f"/run/systemd/system/{unit}.service").write_text(
            f"[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=/bin/sh {SCRATCH}/%N/loop\n"
            + ("Slice=shop-front.slice\n" if "@" in unit else ""))
    run("systemctl", "start", *clients)
    everything = ("plain", None), ("web", "shop-web@1.service"), ("web", "shop-web@2.service")
    wait_attached(daemon, *everything)
    trip(daemon, clients["cpu"], server.url, workload="plain")
    trip(daemon, clients["shop-web@1"], server.url, instance="shop-web@1.service")

    run("systemctl", "restart", *clients)
    wait_attached(daemon, *everything)
    assert [client.get(server.url) for client in clients.values()] == ["refused", "refused", 503]
    run("systemctl", "stop", *clients)
    wait_attached(daemon)


def start_docker(lab, driver):
    socket = f"unix:///run/docker-{driver}.sock"
    dockerd = lab.start("dockerd", "--host", socket, "--bridge=none", "--iptables=false",
                        "--storage-driver=vfs", f"--exec-opt=native.cgroupdriver={driver}",
                        env={"PATH": DOCKER_PATH})
    lab.callback(lambda: (dockerd.terminate(), dockerd.finish()))
    dockerd.wait_ready(lambda: "API listen on" in dockerd.err)
    run("docker", "--host", socket, "import", f"{IMAGE}.tar", "busybox")
    return ["docker", "--host", socket]


def check_containers(lab, server, label, start, remove):
    """start(name, client) returns the id of a new container."""
    clients = {name: Client(name) for name in (f"{label}-web-1", f"{label}-job")}
    web, job = clients
    job_id = start(job, clients[job])
    daemon = lab.daemon(policy({"name": "web", "container": f"{label}-web-*"},
                               {"name": "job", "container": job_id[:12]}, defaults=QUICK_TRIP))
    first_id = start(web, clients[web])
    wait_attached(daemon, ("job", None), ("web", web))
    trip(daemon, clients[web], server.url, workload="web", instance=web)

    remove(web)
    assert start(web, clients[web]) != first_id
    wait_attached(daemon, ("job", None), ("web", web))
    assert [client.get(server.url) for client in clients.values()] == ["refused", 503]
    daemon.expect(server, workload="job", failures=1)


@pytest.mark.parametrize("driver, port", [("systemd", 21001), ("cgroupfs", 21002)])
def test_podman_containers_keep_their_circuits_when_replaced(lab, driver, port):
    podman = ["podman", f"--cgroup-manager={driver}", "--storage-driver=vfs",
              "--events-backend=none"]
    check_containers(
        lab, lab.http_server(503, port=port), f"podman-{driver}",
        lambda name, client: run(*podman, *DETACHED, "--name", name, "--network=host",
                                 client.volume, "--rootfs", IMAGE, *client.command),
        lambda name: run(*podman, "rm", "--force", "--time=0", name))


def test_docker_containers_keep_their_circuits_when_replaced(lab):
    docker = start_docker(lab, "systemd")
    check_containers(
        lab, lab.http_server(503, port=21003), "docker",
        lambda name, client: run(*docker, *DETACHED, "--name", name, "--network=host",
                                 client.volume, "busybox", *client.command),
        lambda name: run(*docker, "rm", "--force", name))


def test_i6_a_name_that_only_dockers_own_dns_knows(lab):
    docker = start_docker(lab, "cgroupfs")
    daemon = lab.daemon(policy({"name": "shop", "container": "shop", "rules": [{"to": "db:80"}]},
                               defaults=QUICK_TRIP))
    client = Client("shop")
    run(*docker, "network", "create", "shop")
    start = [*docker, *DETACHED, "--network=shop", "--name"]
    run(*start, "db", "busybox", "httpd", "-f")
    run(*start, "shop", client.volume, "busybox", *client.command)
    wait_until(lambda: daemon.status()["names"][0]["addresses"], lambda: daemon.status()["names"],
               interval=0.3)
    trip(daemon, client, "http://db/cgi-bin/fail", host="db")
