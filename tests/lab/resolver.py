# SPDX-License-Identifier: BSD-3-Clause
"""A name server for the daemons of test hosts, which can fall silent. The machine's is untouched."""

import ctypes
import os
import select
import socket
import struct
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLONE_NEWNET = 0x40000000
ADDRESS = "127.0.0.53"
TYPE_A, ANSWER, NO_SUCH_NAME = 1, 0x8180, 3

BIND_FILES = """
for file in resolv.conf hosts nsswitch.conf; do mount --bind "$0/$file" "/etc/$file"; done
exec "$@"
"""


def _socket_on(host):
    def bind():
        with open(f"/run/netns/{host.namespace}") as namespace:
            libc = ctypes.CDLL(None, use_errno=True)
            assert libc.setns(namespace.fileno(), CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        made = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        made.bind((ADDRESS, 53))
        return made

    # Only this short-lived thread enters the namespace.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(bind).result()


class Resolver:
    """A context manager that serves on the loopback of each of `hosts`.

    Change these at any time:
    `addresses`  IPv4 addresses by name. Other names do not exist.
    `silent`     True to answer nothing, or a collection of the names that get no answer.
    `asked` lists the names of all questions for an IPv4 address so far.
    """

    def __init__(self, hosts, addresses=(), silent=False, timeout_s=30):
        self.addresses, self.silent, self.asked = dict(addresses), silent, []
        self._folder = tempfile.TemporaryDirectory(prefix="sonde-resolver-")
        for name, text in {"resolv.conf": f"nameserver {ADDRESS}\nsearch .\n"
                                          f"options timeout:{timeout_s} attempts:1\n",
                           "hosts": "127.0.0.1 localhost\n",
                           "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n"}.items():
            Path(self._folder.name, name).write_text(text)
        self._sockets = [_socket_on(host) for host in hosts]
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.close()
        self._thread.join()
        for each in (*self._sockets, self._stopped):
            each.close()
        self._folder.cleanup()

    def serve(self, daemon):
        """Has a daemon on one of the hosts use this resolver from its next start. It keeps its pid."""
        daemon.prefix += ["unshare", "--mount", "sh", "-ec", BIND_FILES, self._folder.name]
        return daemon

    def _serve(self):
        while self._stopped not in (ready := select.select([self._stopped, *self._sockets], [], [])[0]):
            for server in ready:
                question, asker = server.recvfrom(512)
                if answer := self._answer(question):
                    server.sendto(answer, asker)

    def _answer(self, question):
        labels, at = [], 12
        while length := question[at]:
            labels.append(question[at + 1:at + 1 + length].decode())
            at += 1 + length
        name, (kind,) = ".".join(labels), struct.unpack_from("!H", question, at + 1)
        if kind == TYPE_A:
            self.asked.append(name)
        if self.silent is True or name in (self.silent or ()):
            return None
        address = self.addresses.get(name)
        record = b""
        if address and kind == TYPE_A:
            record = struct.pack("!HHHIH", 0xc00c, TYPE_A, 1, 0, 4) + socket.inet_aton(address)
        flags = ANSWER if address else ANSWER | NO_SUCH_NAME
        return question[:2] + struct.pack("!5H", flags, 1, bool(record), 0, 0) + question[12:at + 5] + record
