# SPDX-License-Identifier: BSD-3-Clause
"""The client whose calls block."""

import contextlib
import functools
import inspect
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Optional, TypeVar, cast

from .base_client import BaseClient
from .connection import Connection, is_ready
from .queries import FleetChange, Queries
from .values import Reply

T = TypeVar("T")


def _run(steps: Coroutine[Any, Any, T]) -> T:
    """A Client's coroutines block instead of suspending, so they end at their first step."""
    try:
        steps.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError(f"{steps} awaited something that needs an event loop")


def _stream(connection: Connection) -> Iterator[Reply]:
    def stream() -> Iterator[Reply]:
        with contextlib.closing(connection):
            yield {}
            while True:
                yield _run(connection.receive(None))

    # Only a generator that has begun closes the connection when it is dropped.
    news = stream()
    next(news)
    return news


class Client(BaseClient):
    """Threads may share a client, and it survives fork() and restarts of the daemon.

    A subscription does not: it raises Unreachable when the daemon stops. Subscribe again then.

    `folder` is the daemon's run folder: by default $SONDE_DIR, or else /run/sonde. Durations are in
    seconds.
    """

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def query(self, query_type: str, **fields: Any) -> Reply:
        """Any query. Raises QueryError if the daemon refuses it."""
        return _run(self._exchange(query_type, fields))

    def subscribe(self, *types: str) -> Iterator[Reply]:
        """Records and changes of these types, or of all, from this call on."""
        return _stream(_run(self._subscribe(types)))

    def subscribe_fleet(self, *types: FleetChange) -> Iterator[Reply]:
        """The whole fleet's changes of these types, or of all, and any of the type "gap".

        The hosts that are not healthy and the open faults come first, marked `initial`.
        """
        return _stream(_run(self._subscribe(types, fleet=True)))

    @contextlib.contextmanager
    def heavy(self, operation: str, wait: float = 60,
              ttl: Optional[float] = None) -> Iterator[Optional[str]]:
        """Holds a token while the block runs, or raises NoToken after waiting for one.

        Gives the token's lease, for renew(), or None if the operation is light. The token has a
        connection of its own, so it ends if this process does.
        """
        with contextlib.closing(self._connect()) as connection:
            lease = _run(self._acquire(connection, operation, wait, ttl))
            try:
                with self._holding(lease):
                    yield lease
            finally:
                _run(self._give_back(connection, operation, lease))

    async def _ask(self, query_type: str, **fields: Any) -> Reply:
        return self.query(query_type, **fields)

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    @staticmethod
    async def _wait(descriptor: int, event: int, timeout: Optional[float]) -> bool:
        return is_ready(descriptor, event, timeout)


def _blocking(shared: Callable[..., Coroutine[Any, Any, T]]) -> Callable[..., T]:
    @functools.wraps(shared)
    def call(*args: Any, **kwargs: Any) -> T:
        return _run(shared(*args, **kwargs))

    return call


for _name, _shared in inspect.getmembers(Queries, inspect.iscoroutinefunction):
    if not _name.startswith("_"):
        setattr(Client, _name, _blocking(_shared))
