# SPDX-License-Identifier: BSD-2-Clause
"""Real servers, from Debian's packages, in the foreground."""

import os
import shutil
import signal
from pathlib import Path

from .servers import Listener

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log access.log;
    keepalive_requests 1000000;
    client_body_temp_path body;
    proxy_temp_path proxy;
    {http}
    server {{
        listen {address} {listen};
        root {directory};
        {server}
    }}
}}
"""


class Service(Listener):
    """A program that listens at .address, with a .directory and a .cgroup of its own."""

    def __init__(self, address, cgroup, directory):
        super().__init__(address, cgroup.host)
        self.cgroup, self.directory = cgroup, directory
        self.process = self._command = None
        directory.mkdir()

    def start(self, *command, **options):
        """Returns once it listens. With no command, starts the last one again."""
        if command:
            self._command = command, options
        command, options = self._command
        self.process = self.cgroup.start(*command, cwd=self.directory, **options)
        self.process.wait_ready(self._listens, f"it to listen at {self}")
        return self

    def _listens(self):
        # Connecting would leave a trace in its log.
        with self.host.entered():
            rows = [row for table in ["tcp", "tcp6"]
                    for row in Path("/proc/thread-self/net", table).read_text().splitlines()]
        return any(local.endswith(f":{self.port:04X}") and state == "0A"
                   for _, local, _, state, *_ in map(str.split, rows))

    def stop(self):
        self.cgroup.kill()

    def pause(self):
        """SIGSTOP to each of its processes: the kernel still accepts, and nothing answers."""
        self.process.pause()
        self._signal(signal.SIGSTOP)

    def resume(self):
        self._signal(signal.SIGCONT)

    def _signal(self, number):
        for pid in self.cgroup.pids():
            try:
                os.kill(pid, number)
            except ProcessLookupError:
                pass


class Nginx(Service):
    def launch(self, server, http, listen):
        config = self.directory / "nginx.conf"
        config.write_text(NGINX_CONFIG.format(server=server, http=http, listen=listen,
                                              address=self.address, directory=self.directory))
        return self.start("/usr/sbin/nginx", "-e", "stderr", "-p", self.directory, "-c", config)

    def fail(self):
        """The default configuration then answers 503, until heal()."""
        (self.directory / "failing").touch()

    def heal(self):
        (self.directory / "failing").unlink()

    @property
    def requests(self):
        return (self.directory / "access.log").read_text().splitlines()


class Redis(Service):
    def launch(self):
        return self.start("redis-server", "--bind", self.ip, "--port", self.port, "--save", "",
                          "--protected-mode", "no")


class Postgres(Service):
    """.url connects as the superuser, with no password or TLS."""

    def launch(self):
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        # Its shared memory would outlive a killed server, outside a namespace and a directory.
        as_postgres = ["unshare", "--ipc", "setpriv", "--reuid=postgres", "--regid=postgres",
                       "--clear-groups"]
        data = self.directory / "data"
        shutil.chown(self.directory, "postgres")
        self.cgroup.run(*as_postgres, programs / "initdb", "--no-sync", "--locale=C", data,
                        cwd=self.directory)
        (data / "pg_hba.conf").write_text("host all all all trust\n")
        self.url = f"postgresql://postgres@{self}/postgres?sslmode=disable"
        return self.start(*as_postgres, programs / "postgres", "-D", data, "-h", self.ip,
                          "-p", self.port, "-k", "", "-F", "-c", "shared_buffers=8MB",
                          "-c", "dynamic_shared_memory_type=mmap")

    def _listens(self):
        return "ready to accept connections" in self.process.err
