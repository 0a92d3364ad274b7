# SPDX-License-Identifier: BSD-3-Clause
"""One connection to sonde.sock."""

import json
import os
import select
import socket
from collections.abc import Awaitable, Callable
from typing import Optional, Union

from .errors import QueryError, Unreachable
from .values import Reply

Folder = Union[str, "os.PathLike[str]"]
# Waits until a descriptor has POLLIN or POLLOUT, and gives False if the timeout came first.
Wait = Callable[[int, int, Optional[float]], Awaitable[bool]]

_READ_BYTES = 65536


def run_folder(given: Optional[Folder]) -> str:
    return os.fspath(given or os.environ.get("SONDE_DIR") or "/run/sonde")


def is_ready(descriptor: int, event: int, timeout: Optional[float]) -> bool:
    events = select.poll()
    events.register(descriptor, event)
    return bool(events.poll(None if timeout is None else timeout * 1000))


class Connection:
    """It waits only through `wait`, so it serves both threads and an event loop."""

    def __init__(self, folder: str, wait: Wait) -> None:
        self._pid, self._folder, self._wait = os.getpid(), folder, wait
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.setblocking(False)
        self._unread = bytearray()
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

    @property
    def closed(self) -> bool:
        return self._socket.fileno() < 0

    def close(self) -> None:
        self._socket.close()

    def hang_up(self) -> None:
        """Ends it for the daemon too, even if a forked child shares it. A waiting reader wakes."""
        if not self.closed and self._pid == os.getpid():
            self._socket.shutdown(socket.SHUT_RDWR)

    def is_usable(self) -> bool:
        """False after a fork, or once the daemon has hung up on it while it lay idle."""
        return self._pid == os.getpid() and not is_ready(self._socket.fileno(), select.POLLIN, 0)

    async def exchange(self, request: Reply, timeout: float) -> Reply:
        """Fields that are None are left out. Any error but a QueryError ends the connection."""
        try:
            given = {key: value for key, value in request.items() if value is not None}
            await self._send(json.dumps(given).encode() + b"\n", timeout)
            reply = await self.receive(timeout)
        except BaseException:
            # The reply may yet come. It would be taken for the next one, or grant a token to nobody.
            self.hang_up()
            self.close()
            raise
        if reply["status"] == "error":
            raise QueryError(reply["code"], reply["error"])
        return reply

    async def receive(self, timeout: Optional[float]) -> Reply:
        """The next line. Nothing is lost if this is cancelled."""
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            await self._until(select.POLLIN, timeout)
            try:
                more = self._socket.recv(_READ_BYTES)
            except ConnectionError:
                more = b""
            if not more:
                raise Unreachable(f"the daemon in {self._folder} closed the connection")
            self._unread += more
        line = self._unread[:end]
        del self._unread[:end + 1]
        reply: Reply = json.loads(line)
        return reply

    async def _send(self, data: bytes, timeout: float) -> None:
        while data:
            try:
                data = data[self._socket.send(data, socket.MSG_NOSIGNAL):]
            except BlockingIOError:
                await self._until(select.POLLOUT, timeout)
            except ConnectionError:
                return  # a daemon that turns a caller away has said why

    async def _until(self, event: int, timeout: Optional[float]) -> None:
        if not await self._wait(self._socket.fileno(), event, timeout):
            raise Unreachable(f"the daemon in {self._folder} did not answer in {timeout:g} s")
