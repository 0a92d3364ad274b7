# SPDX-License-Identifier: BSD-3-Clause
"""One connection to sonde.sock."""

import json
import os
import select
import socket
from typing import Optional, Union

from .errors import QueryError, Unreachable
from .values import Reply

Folder = Union[str, "os.PathLike[str]"]


def run_folder(given: Optional[Folder]) -> str:
    return os.fspath(given or os.environ.get("SONDE_DIR") or "/run/sonde")


class Connection:
    def __init__(self, folder: str) -> None:
        self.pid = os.getpid()
        self._folder = folder
        self._socket = socket.socket(socket.AF_UNIX)
        self._lines = self._socket.makefile("rb")
        try:
            # By way of the folder's descriptor, since a socket's path may hold only 107 bytes.
            descriptor = os.open(folder, os.O_PATH)
            try:
                self._socket.connect(f"/proc/self/fd/{descriptor}/sonde.sock")
            finally:
                os.close(descriptor)
        except OSError as error:
            self.close()
            raise Unreachable(f"cannot reach {folder}/sonde.sock: {error.strerror}; start sonded, "
                              "or name its run folder in SONDE_DIR") from error

    def close(self) -> None:
        self._lines.close()
        self._socket.close()

    def is_usable(self) -> bool:
        """False after a fork, or once the daemon has hung up on it while it lay idle."""
        events = select.poll()
        events.register(self._socket, select.POLLIN)
        return self.pid == os.getpid() and not events.poll(0)

    def exchange(self, request: Optional[Reply], timeout: Optional[float]) -> Reply:
        """Sends the request, if any, and returns the next line."""
        self._socket.settimeout(timeout)
        try:
            if request is not None:
                self._socket.sendall(json.dumps(request).encode() + b"\n")
            line = self._lines.readline()
        except OSError as error:
            raise Unreachable(f"the daemon in {self._folder} did not answer: {error}") from error
        if not line.endswith(b"\n"):
            raise Unreachable(f"the daemon in {self._folder} closed the connection")
        reply: Reply = json.loads(line)
        if request is not None and reply["status"] == "error":
            raise QueryError(reply["code"], reply["error"])
        return reply
