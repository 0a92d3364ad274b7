# SPDX-License-Identifier: BSD-3-Clause
"""Tells type checkers that a shared method blocks on a Client, and is awaited on an AsyncClient."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast, overload

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec  # Python 3.9 lacks them

    from .async_client import AsyncClient
    from .client import Client

    P = ParamSpec("P")
    T = TypeVar("T", covariant=True)

    class Method(Protocol[P, T]):
        @overload
        def __get__(self, client: Client, owner: Any) -> Callable[P, T]:
            ...

        @overload
        def __get__(self, client: AsyncClient, owner: Any) -> Callable[P, Coroutine[Any, Any, T]]:
            ...

        @overload
        def __get__(self, client: None,
                    owner: Any) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
            ...


def method(function: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Method[P, T]:
    return cast("Method[P, T]", function)
