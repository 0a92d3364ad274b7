# SPDX-License-Identifier: BSD-3-Clause
"""A real name server on a test host, for the daemons of other test hosts."""

import signal
import subprocess

from lab.programs import wait_for
from lab.resolver import BIND_FILES


class Dnsmasq:
    """A context manager. It knows only what publish() tells it, and asks no other server."""

    def __init__(self, host, folder):
        self.host, self.folder, self.process = host, folder / "dnsmasq", None
        self.folder.mkdir()
        for name, text in {"resolv.conf": f"nameserver {host.address}\nsearch .\n"
                                          "options timeout:1 attempts:1\n",
                           "hosts": "127.0.0.1 localhost\n", "published": "", "log": "",
                           "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n"}.items():
            (self.folder / name).write_text(text)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def _await_reading(self, cause):
        def readings():
            return (self.folder / "log").read_text().count("/published - ")

        before = readings()
        cause()
        wait_for("dnsmasq to read its names", lambda: readings() > before, interval=0.01)

    def start(self):
        def launch():
            self.process = subprocess.Popen([
                *self.host.prefix, "/usr/sbin/dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null",
                "--no-resolv", "--no-hosts", "--local=/test/", "--user=root", "--pid-file=",
                f"--addn-hosts={self.folder}/published", f"--log-facility={self.folder}/log"])

        self._await_reading(launch)

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        self.process = None

    def publish(self, name, addresses):
        (self.folder / "published").write_text("".join(f"{address} {name}\n" for address in addresses))
        if self.process is not None:
            self._await_reading(lambda: self.process.send_signal(signal.SIGHUP))

    def serve(self, daemon):
        """Has a daemon use this server from its next start. It keeps its pid."""
        daemon.prefix += ["unshare", "--mount", "sh", "-ec", BIND_FILES, self.folder]
        return daemon
