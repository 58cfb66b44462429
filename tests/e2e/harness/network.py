# SPDX-License-Identifier: BSD-2-Clause
"""Hosts, which are network namespaces joined by veth, and the faults that nftables gives them."""

import itertools
import json
import os
import subprocess

from . import namespaces
from .servers import Address

_serial = itertools.count()


class Host:
    """.ip and .ip6 are its addresses. On a further host, .gateway and .gateway6 are the test's."""

    def __init__(self, namespace, ip="127.0.0.1", ip6="::1"):
        self.namespace, self.ip, self.ip6 = namespace, ip, ip6
        self._ports = itertools.count(20000)

    def entered(self):
        return namespaces.in_network(self.namespace)

    def configure(self, *command, input=None):
        with self.entered():
            done = subprocess.run(command, input=input, text=True, capture_output=True)
        assert done.returncode == 0, f"{command} failed: {done.stderr}"
        return done.stdout

    def sysctl(self, name, value):
        with self.entered(), open(f"/proc/sys/{name.replace('.', '/')}", "w") as setting:
            setting.write(str(value))

    def unused_address(self, ip=None):
        """Its port is below the ephemeral range, so it stays free until the test uses it."""
        return Address(ip or self.ip, next(self._ports))

    def join(self, number):
        """Returns a new host, with a route through this one. The addresses are those reserved
        for benchmarks and documentation."""
        net, net6 = f"198.18.{number}.", f"2001:db8:{number}::"
        other = Host(namespaces.new_network(), f"{net}2", f"{net6}2")
        other.gateway, other.gateway6 = f"{net}1", f"{net6}1"
        link = f"veth{number}"
        for host in (self, other):
            host.sysctl("net.ipv6.conf.default.accept_dad", 0)
        peer = f"/proc/{os.getpid()}/fd/{other.namespace.fileno()}"
        self.configure("ip", "link", "add", link, "type", "veth", "peer", link, "netns", peer)
        # Fixed neighbours: discovery on a new link can lose a second, which a test would count.
        for host, end, far in ((self, 1, 2), (other, 2, 1)):
            host.configure("ip", "-batch", "-", input=f"""
                link set {link} address 02:00:00:00:00:0{end}
                address add {net}{end}/24 dev {link}
                address add {net6}{end}/64 dev {link} nodad
                link set {link} up
                neighbour add {net}{far} lladdr 02:00:00:00:00:0{far} dev {link}
                neighbour add {net6}{far} lladdr 02:00:00:00:00:0{far} dev {link}
            """.strip())
        other.configure("ip", "route", "add", "default", "via", other.gateway)
        other.configure("ip", "route", "add", "default", "via", other.gateway6)
        return other


class Filter:
    """One nftables rule on the packets that arrive at a host, until remove() or the end of `with`.
    It acts on arrival because a drop on the way out is an error that the sender sees."""

    def __init__(self, host, match, verdict):
        self._host, self._table = host, f"filter{next(_serial)}"
        host.configure("nft", "-f", "-", input=f"""
            table inet {self._table} {{
                counter seen {{}}
                chain arriving {{
                    type filter hook input priority {0 if verdict else -1}
                    {match} counter name seen {verdict}
                }}
            }}
        """)

    @property
    def packets(self):
        listing = self._host.configure("nft", "-j", "list", "counter", "inet", self._table, "seen")
        return json.loads(listing)["nftables"][-1]["counter"]["packets"]

    def remove(self):
        self._host.configure("nft", "delete", "table", "inet", self._table)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()
