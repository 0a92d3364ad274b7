# SPDX-License-Identifier: BSD-3-Clause
"""The client for asyncio."""

import asyncio
import contextlib
import select
from collections.abc import AsyncIterator
from typing import Any, Optional

from .base_client import BaseClient
from .connection import Connection
from .errors import Unreachable
from .queries import FleetChange
from .values import Reply

# Each takes a connection, and the daemon gives one user only so many.
_QUERIES_AT_ONCE = 64


class Subscription:
    """News for `async for`, in one task at a time. A cancelled wait for the next item loses none."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._reading = self._ended = False

    def __del__(self) -> None:
        self._connection.close()

    async def __aenter__(self) -> "Subscription":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> "Subscription":
        return self

    async def __anext__(self) -> Reply:
        if self._reading:
            raise RuntimeError("another task is reading this subscription")
        self._reading = True
        try:
            if not self._ended:
                return await self._connection.receive(None)
        except Unreachable:
            if not self._ended:
                raise
        finally:
            self._reading = False
        self.close()
        raise StopAsyncIteration

    def close(self) -> None:
        """Ends the iteration, also in a task that is waiting for news."""
        self._ended = True
        self._connection.hang_up()
        if not self._reading:  # or else the event loop still watches the descriptor
            self._connection.close()


class AsyncClient(BaseClient):
    """Client's methods, to be awaited. Tasks may share one, and any call may be cancelled."""

    _loop: Optional[asyncio.AbstractEventLoop] = None

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def query(self, query_type: str, **fields: Any) -> Reply:
        """Any query. Raises QueryError if the daemon refuses it."""
        if self._loop is not asyncio.get_running_loop():  # a semaphore belongs to one loop
            self._loop, self._turns = asyncio.get_running_loop(), asyncio.Semaphore(_QUERIES_AT_ONCE)
        if query_type == "acquire":  # waiters must not keep out the release that they wait for
            return await self._exchange(query_type, fields)
        async with self._turns:
            return await self._exchange(query_type, fields)

    async def subscribe(self, *types: str) -> Subscription:
        """As Client.subscribe()."""
        return Subscription(await self._subscribe(types))

    async def subscribe_fleet(self, *types: FleetChange) -> Subscription:
        """As Client.subscribe_fleet()."""
        return Subscription(await self._subscribe(types, fleet=True))

    @contextlib.asynccontextmanager
    async def heavy(self, operation: str, wait: float = 60,
                    ttl: Optional[float] = None) -> AsyncIterator[Optional[str]]:
        """As Client.heavy(). A task that is cancelled leaves the queue, or gives its token back."""
        with contextlib.closing(self._connect()) as connection:
            lease = await self._acquire(connection, operation, wait, ttl)
            try:
                with self._holding(lease):
                    yield lease
            finally:
                await self._give_back(connection, operation, lease)

    async def _ask(self, query_type: str, **fields: Any) -> Reply:
        return await self.query(query_type, **fields)

    async def _sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    @staticmethod
    async def _wait(descriptor: int, event: int, timeout: Optional[float]) -> bool:
        # Before Python 3.12, wait_for() drops a cancellation that comes together with the result.
        loop = asyncio.get_running_loop()
        ready: asyncio.Future[bool] = loop.create_future()

        def wake(result: bool) -> None:
            if not ready.done():
                ready.set_result(result)

        watch, unwatch = ((loop.add_reader, loop.remove_reader) if event == select.POLLIN else
                          (loop.add_writer, loop.remove_writer))
        watch(descriptor, wake, True)
        timer = None if timeout is None else loop.call_later(timeout, wake, False)
        try:
            return await ready
        finally:
            unwatch(descriptor)
            if timer is not None:
                timer.cancel()
