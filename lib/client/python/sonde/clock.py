# SPDX-License-Identifier: BSD-3-Clause
"""Cluster time and throttle advice from shared memory, through libsonde."""

import ctypes
import math
import os
import weakref
from typing import Optional

from .connection import Folder, run_folder
from .errors import NoTime, SondeError, Unreachable
from .values import Action, Advice, Time

_WALL_CLOCK = 1


class _Time(ctypes.Structure):
    _fields_ = [("cluster_ns", ctypes.c_int64), ("earliest_ns", ctypes.c_int64),
                ("latest_ns", ctypes.c_int64), ("timescale_id", ctypes.c_uint64),
                ("state", ctypes.c_int)]


class _Advice(ctypes.Structure):
    _fields_ = [("action", ctypes.c_int), ("utilization", ctypes.c_double)]


def _load_library() -> ctypes.CDLL:
    name = os.environ.get("SONDE_LIBRARY") or "libsonde.so.1"
    try:
        # The calls are too short to be worth letting go of the interpreter's lock.
        library = ctypes.PyDLL(name)
    except OSError as error:
        raise SondeError(f"cannot load libsonde: {error}; install it, give its path in "
                         "SONDE_LIBRARY, or use Client, which needs none") from error
    library.sonde_strerror.restype = library.sonde_state_name.restype = ctypes.c_char_p
    return library


class Clock:
    """Reads without asking the daemon. Threads may share it, and it survives fork()."""

    def __init__(self, folder: Optional[Folder] = None) -> None:
        self._library = _load_library()
        self._handle = ctypes.c_void_p()
        result = self._library.sonde_open(os.fsencode(run_folder(folder)),
                                          ctypes.byref(self._handle))
        if result < 0:
            raise Unreachable(f"{run_folder(folder)}: {self._explain(result)}")
        weakref.finalize(self, self._library.sonde_close, self._handle).atexit = False

    def _explain(self, result: int) -> str:
        return str(self._library.sonde_strerror(result).decode())

    def _checked(self, result: int, time: _Time) -> Time:
        if result < 0:
            raise NoTime(self._explain(result))
        return Time(time.cluster_ns, time.earliest_ns, time.latest_ns, f"{time.timescale_id:016x}",
                    self._library.sonde_state_name(time.state).decode())

    def now(self) -> Time:
        time = _Time()
        return self._checked(self._library.sonde_now(self._handle, ctypes.byref(time)), time)

    def from_wall(self, wall_ns: int) -> Time:
        """Cluster time at a time.time_ns() of the last five minutes."""
        time = _Time()
        result = self._library.sonde_convert(self._handle, _WALL_CLOCK, ctypes.c_int64(wall_ns),
                                             ctypes.byref(time))
        return self._checked(result, time)

    def throttle(self) -> Advice:
        """With no daemon, the advice is NONE and the utilization None."""
        advice = _Advice()
        self._library.sonde_throttle(self._handle, ctypes.byref(advice))
        return Advice(Action(advice.action),
                      None if math.isnan(advice.utilization) else advice.utilization)
