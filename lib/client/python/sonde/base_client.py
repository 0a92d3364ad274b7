# SPDX-License-Identifier: BSD-3-Clause
"""How both clients use their connections."""

import abc
import contextlib
import warnings
from collections.abc import Iterator
from typing import Optional

from .connection import Connection, Folder, run_folder
from .errors import NoToken, SondeError
from .queries import Queries, _milliseconds, _token
from .values import Reply

_CHECK_S = 50


class BaseClient(Queries):
    def __init__(self, folder: Optional[Folder] = None, timeout: float = 10) -> None:
        self.folder = run_folder(folder)
        self.timeout = timeout
        self._idle: list[Connection] = []
        self._matrix: Optional[Connection] = None

    @staticmethod
    @abc.abstractmethod
    async def _wait(descriptor: int, event: int, timeout: Optional[float]) -> bool:
        """See connection.Wait."""

    def close(self) -> None:
        self._keep_for_matrix(None)
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _keep_for_matrix(self, connection: Optional[Connection]) -> None:
        """A run ends with its connection, so no other query may use that one and fail on it."""
        earlier, self._matrix = self._matrix, connection
        if earlier is not None:
            earlier.close()

    def _connect(self) -> Connection:
        return Connection(self.folder, self._wait)

    def _take_connection(self) -> Connection:
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).is_usable():
                connection.close()
            return connection
        return self._connect()

    async def _exchange(self, query_type: str, fields: Reply) -> Reply:
        waits_s = (fields.get("wait_ms") or fields.get("timeout_ms") or 0) / 1000
        if query_type in ("check", "matrix_start"):
            waits_s = (fields.get("watch_ms") or 0) / 1000 + _CHECK_S
        connection = self._take_connection()
        try:
            reply = await connection.exchange({"type": query_type, **fields}, self.timeout + waits_s)
            if query_type == "matrix_start":
                self._keep_for_matrix(connection)
            return reply
        finally:
            if not connection.closed and connection is not self._matrix:
                self._idle.append(connection)

    async def _subscribe(self, types: tuple[str, ...], fleet: Optional[bool] = None) -> Connection:
        connection = self._connect()
        try:
            await connection.exchange({"type": "subscribe", "types": types or None, "fleet": fleet},
                                      self.timeout)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _acquire(self, connection: Connection, operation: str, wait: float,
                       ttl: Optional[float]) -> Optional[str]:
        reply = await connection.exchange(
            {"type": "acquire", "operation": operation, "wait_ms": _milliseconds(wait),
             "ttl_ms": _milliseconds(ttl)}, self.timeout + wait)
        if not reply["granted"]:
            raise NoToken(f"{operation}: {reply['reason']}")
        return reply.get("lease")

    @staticmethod
    @contextlib.contextmanager
    def _holding(lease: Optional[str]) -> Iterator[None]:
        outer = _token.get()
        _token.set(lease or outer)
        try:
            yield
        finally:
            _token.set(outer)

    async def _give_back(self, connection: Connection, operation: str, lease: Optional[str]) -> None:
        """Closing is not enough: a forked child may share the connection, and a token outlives a restart."""
        if lease is None:
            return
        try:
            if connection.is_usable():
                await connection.exchange({"type": "release", "lease": lease}, self.timeout)
            else:
                await self._exchange("release", {"lease": lease})
        except SondeError as error:
            warnings.warn(f"{operation} lost its token before it ended: {error}", RuntimeWarning)
