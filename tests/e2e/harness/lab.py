# SPDX-License-Identifier: BSD-2-Clause
"""The `lab` fixture: makes all that a test needs, and takes it down again."""

import contextlib
import itertools

from . import product, services
from .cgroups import Cgroup
from .namespaces import SCRATCH
from .network import Filter, Host
from .servers import HttpServer, TcpServer

NGINX_SERVER = 'if (-f $document_root/failing) { return 503; } return 200 "ok\\n";'
EVIDENCE_CHARACTERS = 6000

_serial = itertools.count()


class Lab(product.Status, contextlib.ExitStack):
    """.dir is scratch space that every user can read; .local is the test's own host; .outside is a
    cgroup that no policy selects. callback() and enter_context() add to the clean-up."""

    def __init__(self, session_cgroup):
        product.Status.__init__(self, self)
        contextlib.ExitStack.__init__(self)
        self.dir = SCRATCH
        self.local = Host(self.enter_context(open("/proc/thread-self/ns/net")))
        self.root = Cgroup(session_cgroup / f"test{next(_serial)}", self.local)
        self.callback(self.root.remove)
        self.outside = self.cgroup("outside")
        self.run, self.start = self.outside.run, self.outside.start
        self._hosts = itertools.count(1)
        self._netbreakers = []
        self.callback(self._check_sanitizers)

    def cgroup(self, name, host=None):
        """`name` may be nested, as in "shop/web". Its clients run on `host`."""
        cgroup = Cgroup(self.root.path / name, host or self.local)
        self.callback(cgroup.kill)
        return cgroup

    def host(self):
        """A further network namespace, one veth away."""
        host = self.local.join(next(self._hosts))
        self.enter_context(host.namespace)
        return host

    # netbreaker

    def start_netbreaker(self, *arguments, cgroup=None, prefix=(), **options):
        """`prefix` is a command that executes the rest, such as setpriv with its options."""
        assert product.NETBREAKER.exists(), f"{product.NETBREAKER} is missing: run `make`"
        process = (cgroup or self.outside).start(*prefix, product.NETBREAKER, *arguments, **options)
        self._netbreakers.append(process)
        return process

    def netbreaker(self, *arguments, check=True, **options):
        """Runs a command to its end, and returns a CompletedProcess."""
        return self.start_netbreaker(*arguments, **options).finish(check)

    def write_policy(self, content, name=None):
        """Writes the daemon's default policy file, or one of this name in .dir."""
        return product.write_policy(content, self.dir / name if name else product.POLICY_PATH)

    def daemon(self, policy=None, *arguments, wait=True, **options):
        """Starts the daemon on a policy (a dict or text; None keeps the last one)."""
        if policy is not None:
            self.write_policy(policy)
        daemon = product.Daemon(self, arguments, **options)
        self.callback(daemon.stop)
        return daemon.wait_ready() if wait else daemon

    def protect(self, cgroup, **keys):
        """Starts the daemon with one workload, named as its cgroup is, that has these keys."""
        return self.daemon(product.policy(product.workload(cgroup, **keys)))

    def _check_sanitizers(self):
        for process in self._netbreakers:
            assert not product.SANITIZER_REPORT.search(process.err), f"`{process}`:\n{process.err}"

    def evidence(self):
        """Sections for the report of a failed test."""
        return [(f"stderr of {process}", process.err[-EVIDENCE_CHARACTERS:])
                for process in self._netbreakers
                if process.err and {"daemon", "run"} & set(process.command)]

    # Servers. Each listens at its host's .ip unless given another, and on a port of its own.

    def _server(self, kind, *script, host=None, ip=None, port=None):
        host = host or self.local
        server = kind(*script, host, ip or host.ip, port or host.unused_address().port)
        self.callback(server.stop)
        return server

    def http_server(self, reply=200, delay=0, **where):
        return self._server(HttpServer, reply, delay, **where)

    def tcp_server(self, handler, **where):
        return self._server(TcpServer, handler, **where)

    def service(self, kind=services.Service, host=None, ip=None, port=None, cgroup=None):
        """A place for a real server: call its start() with a command that listens at .address."""
        name = f"{kind.__name__.lower()}{next(_serial)}"
        cgroup = cgroup or self.cgroup(name, host)
        address = cgroup.host.unused_address(ip)
        return kind(address._replace(port=port or address.port), cgroup, self.dir / name)

    def nginx(self, server=NGINX_SERVER, http="", listen="", **where):
        """The arguments are directives for those blocks, and parameters for `listen`."""
        return self.service(services.Nginx, **where).launch(server, http, listen)

    def redis(self, **where):
        return self.service(services.Redis, **where).launch()

    def postgres(self, **where):
        return self.service(services.Postgres, **where).launch()

    # Faults. Each returns a Filter.

    def _filter(self, to, verdict, syn_only):
        match = f"{'ip6' if ':' in to.ip else 'ip'} daddr {to.ip} tcp dport {to.port}"
        if syn_only:
            match += " tcp flags & (syn | ack) == syn"
        return Filter(getattr(to, "host", self.local), match, verdict)

    def drop_matching(self, match, host=None):
        return Filter(host or self.local, match, "drop")

    def refuse(self, to):
        """Resets new connections, and leaves the established ones alone."""
        return self._filter(to, "reject with tcp reset", syn_only=True)

    def drop(self, to, syn_only=False):
        return self._filter(to, "drop", syn_only)

    def unreachable(self, to):
        return self._filter(to, "reject with icmpx host-unreachable", syn_only=False)

    def count_syns(self, to):
        return self._filter(to, "", syn_only=True)
