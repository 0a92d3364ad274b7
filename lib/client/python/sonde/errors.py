# SPDX-License-Identifier: BSD-3-Clause
"""What can go wrong."""


class SondeError(Exception):
    """The base of this package's errors."""


class Unreachable(SondeError):
    """The daemon is not running, or did not answer in time."""


class QueryError(SondeError):
    """The daemon refused a query. `code` is stable; the text is for people."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(code, text)
        self.code, self.text = code, text

    def __str__(self) -> str:
        return self.text


class NoTime(SondeError):
    """There is no cluster time now."""


class NoToken(SondeError, TimeoutError):
    """No token for a heavy operation came free in time."""
