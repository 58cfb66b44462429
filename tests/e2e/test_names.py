# SPDX-License-Identifier: BSD-2-Clause
"""Host names in a policy mean what they mean to the workload. The name server is dnsmasq."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import REJECTED, holds_for, policy, wait_until, workload

QUICK_TRIP = {"min_calls": 5, "open_for": "10m"}
PORT = 8080


class NameServer:
    """dnsmasq, with no server behind it, answering for *.test from what serve() was given."""

    def __init__(self, lab, ip, *options, host=None, ttl=1):
        self._service = lab.service(host=host, ip=ip, port=53)
        self._records = self._service.directory / "records"
        self._records.touch()
        self._service.start(
            "/usr/sbin/dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv",
            "--no-hosts", "--local=/test/", "--bind-interfaces", f"--listen-address={ip}",
            f"--addn-hosts={self._records}", f"--local-ttl={ttl}", "--log-queries", *options)
        self.start, self.stop, self.pause = (self._service.start, self._service.stop,
                                             self._service.pause)

    @property
    def log(self):
        return self._service.process.err

    def serve(self, records):
        """`records` maps each name to its addresses."""
        self._records.write_text("".join(f"{ip} {name}\n" for name, ips in records.items()
                                         for ip in ips))
        reads = self.log.count(f"read {self._records}")
        self._service.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log.count(f"read {self._records}") > reads, "dnsmasq to reload")


def replace(path, text):
    """In the test's own /etc, even if the file is a link to elsewhere."""
    Path(path).unlink(missing_ok=True)
    Path(path).write_text(text)


@pytest.fixture(autouse=True)
def resolver_files(lab):
    replace("/etc/resolv.conf", "nameserver 127.0.0.1\nsearch shop.test old.test\n")
    replace("/etc/hosts", "127.0.0.1 localhost\n")
    replace("/etc/nsswitch.conf", "hosts: files dns\n")


@pytest.fixture
def dns(lab):
    return NameServer(lab, "127.0.0.1")


def servers(lab, count, reply=503):
    return [lab.http_server(reply, ip=f"127.0.1.{n + 1}", port=PORT) for n in range(count)]


def protect(lab, cgroup, host="db.test", **keys):
    return lab.protect(cgroup, rules=[{"to": f"{host}:{PORT}", **keys}], **QUICK_TRIP)


def name(daemon, host="db.test"):
    return next(entry for entry in daemon.status()["names"] if entry["host"] == host)


def routed(lab):
    """The addresses that the kernel has rules for; `status` gives only their number."""
    [pin] = Path("/sys/fs/bpf/netbreaker").rglob("nb_routes")
    dump = json.loads(lab.run("/usr/sbin/bpftool", "--json", "map", "dump", "pinned", pin).stdout)
    found = [ipaddress.IPv6Address(bytes(entry["formatted"]["key"]["addr"]["bytes"]))
             for entry in dump]
    return {str(address.ipv4_mapped or address) for address in found}


def wait_addresses(lab, *ips, timeout=15):
    wait_until(lambda: routed(lab) == set(ips),
               lambda: f"{ips}; last saw {routed(lab)}, {lab.status()['names']}", timeout, 0.1)
    assert sum(entry["addresses"] for entry in lab.status()["names"]) == len(ips)


def trip(daemon, cgroup, server):
    assert cgroup.get_many(5, server) == [503] * 5
    circuit = daemon.expect(server, state="open")
    assert cgroup.get(server) == REJECTED
    return circuit


def resolve(cgroup, host):
    return cgroup.fork(socket.gethostbyname, host).result()


def contain(lab, cgroup, prepare):
    """Starts a process with a root of its own, whose /etc is filled in by prepare(directory)."""
    root = lab.dir / f"root-of-{cgroup.name}"
    (root / "etc").mkdir(parents=True)
    prepare(root / "etc")
    cgroup.fork(lambda: (os.chroot(root), signal.pause()))


def test_i6_answers_that_reorder_grow_and_shrink_keep_their_state(lab, app, dns):
    first, second, third = servers(lab, 3)
    dns.serve({"db.test": [first.ip, second.ip]})
    daemon = protect(lab, app)
    wait_addresses(lab, first.ip, second.ip)
    opened = trip(daemon, app, first)
    assert opened["host"] == "db.test"
    assert "db.test" in lab.netbreaker("status").stdout
    assert app.get(third) == 503 and not daemon.circuits(third)

    dns.serve({"db.test": [third.ip, second.ip, first.ip]})
    wait_addresses(lab, first.ip, second.ip, third.ip)
    assert (app.get(first), app.get(third)) == (REJECTED, 503)
    daemon.expect(third, state="closed", failures=1)

    dns.serve({"db.test": [first.ip]})
    asked = dns.log.count("query[A] db.test")
    wait_until(lambda: dns.log.count("query[A] db.test") > asked + 1, "two more look-ups")
    assert app.get(first) == REJECTED
    assert daemon.circuit(first)["since"] == pytest.approx(opened["since"], abs=0.1)


def test_an_address_that_left_the_answer_is_kept_only_while_in_use(lab, app, dns):
    busy, idle, new = servers(lab, 3, reply=200)
    dns.serve({"db.test": [busy.ip, idle.ip]})
    daemon = protect(lab, app)
    wait_addresses(lab, busy.ip, idle.ip)
    connection = app.keep_alive(busy)
    assert connection.request() == 200

    dns.serve({"db.test": [new.ip]})
    wait_addresses(lab, busy.ip, new.ip, timeout=50)
    assert connection.request() == 200
    daemon.expect(busy, successes=2)


@pytest.mark.parametrize("fault, problem", [
    (lambda dns: dns.stop(), "are down"),
    (lambda dns: dns.pause(), "do not answer"),
    (lambda dns: dns.serve({}), "no such host"),
], ids=["stopped", "hung", "forgetful"])
def test_i6_the_last_good_answer_outlives_the_resolver(lab, app, dns, fault, problem):
    [server] = servers(lab, 1)
    dns.serve({"db.test": [server.ip]})
    daemon = protect(lab, app)
    wait_addresses(lab, server.ip)

    fault(dns)
    wait_until(lambda: problem in (name(daemon)["problem"] or ""), lambda: name(daemon))
    assert problem in lab.netbreaker("status").stdout
    trip(daemon, app, server)


def test_a_name_is_covered_once_it_resolves(lab, app, dns):
    server = lab.http_server(503, ip="::1", port=PORT)
    daemon = protect(lab, app)
    wait_until(lambda: name(daemon)["problem"] == "no such host", lambda: name(daemon))
    dns.serve({"db.test": [server.ip]})
    wait_addresses(lab, server.ip)
    wait_until(lambda: not name(daemon)["problem"], "the problem to clear")
    trip(daemon, app, server)


def test_i6_a_name_that_only_the_workloads_namespace_knows(lab, dns):
    inside = lab.host()
    box = lab.cgroup("box", host=inside)
    server = lab.http_server(503, ip=inside.gateway, port=PORT)
    own_dns = NameServer(lab, "127.0.0.11", "--cname=db.box.test,real.test", host=inside)
    own_dns.serve({"real.test": [server.ip]})
    daemon = protect(lab, box, "db")
    wait_until(lambda: name(daemon, "db")["problem"], "the host's resolver to fail")

    contain(lab, box, lambda etc: (etc / "resolv.conf").write_text(
        "nameserver 127.0.0.11\nsearch none.test box.test\n"))
    wait_addresses(lab, server.ip)
    assert not name(daemon, "db")["problem"]
    trip(daemon, box, server)


def test_the_workloads_hosts_file_comes_first_and_is_followed(lab, app, dns):
    dns.serve({"db.test": ["127.0.1.9"]})

    def prepare(etc):
        (etc / "real").write_text("127.0.1.1 DB.test\n")
        (etc / "hosts").symlink_to("/etc/real")

    contain(lab, app, prepare)
    wait_until(lambda: any(os.readlink(f"/proc/{pid}/root") != "/" for pid in app.pids()), "it")
    protect(lab, app)
    wait_addresses(lab, "127.0.1.1")
    (lab.dir / "root-of-app/etc/real").write_text("127.0.1.2 db.test\n")
    wait_addresses(lab, "127.0.1.1", "127.0.1.2")


def write_huge(path):
    path.write_text("127.0.1.66 db.test\n")
    os.truncate(path, 1 << 40)


@pytest.mark.parametrize("make", [
    os.mkfifo,
    lambda path: os.mknod(path, 0o20600, os.makedev(1, 5)),
    lambda path: path.symlink_to("../../outside"),
    lambda path: path.symlink_to("/run/test/outside"),
    write_huge,
], ids=["fifo", "dev-zero", "link-up", "link-absolute", "huge"])
def test_an_unfit_hosts_file_is_ignored(lab, app, dns, make):
    (lab.dir / "outside").write_text("127.0.1.66 db.test\n")
    replace("/etc/hosts", "127.0.1.1 db.test\n")
    dns.serve({"db.test": ["127.0.1.2"]})
    protect(lab, app)
    wait_addresses(lab, "127.0.1.1")
    contain(lab, app, lambda etc: make(etc / "hosts"))
    wait_addresses(lab, "127.0.1.1", "127.0.1.2")


def test_answers_that_only_the_workload_received_are_learned(lab, app):
    ours, theirs = servers(lab, 2)
    dns = NameServer(lab, "127.0.0.1", "--cname=db.shop.test,pool.test", ttl=300)
    dns.serve({"pool.test": [ours.ip]})
    daemon = protect(lab, app, "db")
    wait_addresses(lab, ours.ip)

    dns.serve({"pool.test": [theirs.ip], "db.old.test": ["127.0.1.8"], "db.x.test": ["127.0.1.9"]})
    assert (resolve(app, "db.old.test"), resolve(app, "db.x.test")) == ("127.0.1.8", "127.0.1.9")
    assert resolve(app, "db") == theirs.ip
    wait_addresses(lab, ours.ip, theirs.ip)
    assert trip(daemon, app, theirs)["host"] == "db"


def test_an_answer_too_long_for_udp_comes_over_tcp(lab, app, dns):
    ips = [f"127.0.1.{n}" for n in range(1, 101)]
    dns.serve({"db.test": ips})
    protect(lab, app)
    wait_addresses(lab, *ips)


def test_a_standby_is_found_by_name_and_moves_with_it(lab, app, dns):
    primary, old, new = servers(lab, 3)
    old.reply, new.reply = 200, 201
    dns.serve({"db.test": [primary.ip], "standby.test": [old.ip]})
    daemon = protect(lab, app, fallback=f"standby.test:{PORT}")
    wait_until(lambda: all(entry["addresses"] for entry in daemon.status()["names"]), "both names")
    assert app.get_many(5, primary) == [503] * 5
    wait_until(lambda: app.get(primary) == 200, "the standby to take over")

    dns.serve({"db.test": [primary.ip], "standby.test": [new.ip]})
    wait_until(lambda: app.get(primary) == 201, "the standby's new address", interval=0.1)
    assert app.get_many(5, primary) == [201] * 5


def test_a_reload_keeps_known_names_and_adds_new_ones(lab, app, dns):
    [server] = servers(lab, 1)
    dns.serve({"db.test": [server.ip]})
    daemon = protect(lab, app)
    wait_addresses(lab, server.ip)
    trip(daemon, app, server)

    dns.serve({"cache.test": ["127.0.1.7"]})
    daemon.reload(policy(workload(app, rules=[{"to": [f"db.test:{PORT}", "cache.test"]}],
                                  **QUICK_TRIP)))
    wait_addresses(lab, server.ip, "127.0.1.7")
    assert app.get(server) == REJECTED


def test_a_reload_from_addresses_to_a_name_keeps_the_circuits_that_it_stands_for(lab, app, dns):
    kept, dropped = servers(lab, 2)
    dns.serve({"db.test": [kept.ip]})
    daemon = lab.protect(app, rules=[{"name": "db", "to": [kept, dropped]}], **QUICK_TRIP)
    trip(daemon, app, kept)
    trip(daemon, app, dropped)

    daemon.reload(policy(workload(app, rules=[{"name": "db", "to": f"db.test:{PORT}"}],
                                  **QUICK_TRIP)))
    assert app.get(kept) == REJECTED
    wait_addresses(lab, kept.ip)
    assert [app.get(kept), app.get(dropped)] == [REJECTED, 503]


def test_a_restart_with_the_resolver_down_keeps_the_circuit_open(lab, app, dns):
    [server] = servers(lab, 1)
    dns.serve({"db.test": [server.ip]})
    daemon = protect(lab, app)
    wait_addresses(lab, server.ip)
    trip(daemon, app, server)

    dns.stop()
    daemon.kill()
    lab.daemon()
    holds_for(0.5, lambda: app.get(server) == REJECTED, "the rejection")


def test_run_resolves_before_its_command_starts(lab, dns):
    [server] = servers(lab, 1)
    dns.serve({"db.test": [server.ip]})
    rules = lab.write_policy({"rules": [{"to": f"db.test:{PORT}", "min_calls": 1}]}, "run.yaml")
    command = lab.start_netbreaker("run", "-c", rules, "--", "sh", "-c",
                                   f"curl -s {server.url}; read -r _", stdin=subprocess.PIPE)
    command.wait_ready(lambda: server.requests)
    lab.expect(server, host="db.test", state="open", failures=1)
    command.finish(check=True, input="\n")
