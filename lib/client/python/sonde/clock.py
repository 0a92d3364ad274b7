# SPDX-License-Identifier: BSD-3-Clause
"""Cluster time and throttle advice from shared memory, through libsonde."""

import array
import ctypes
import errno
import math
import os
import struct
import weakref
from time import CLOCK_MONOTONIC_RAW, clock_gettime_ns, sleep
from typing import Iterable, Optional

from .connection import Folder, run_folder
from .errors import NoTime, SondeError, Unreachable
from .values import Action, Advice, Stamp, Time, Utc

_LOCAL_CLOCK, _WALL_CLOCK = 0, 1
_STATES_WITH_TIME = {1: "in_sync", 2: "holdover"}
_TIME_LAYOUT = struct.Struct("qqqQi4x")
# So much of a wait is left to libsonde, during which no other thread runs Python.
_LAST_STRETCH_NS = 3_000_000
_LONGEST_SLEEP_NS = 250_000_000


class _Time(ctypes.Structure):
    _fields_ = [("cluster_ns", ctypes.c_int64), ("earliest_ns", ctypes.c_int64),
                ("latest_ns", ctypes.c_int64), ("timescale_id", ctypes.c_uint64),
                ("state", ctypes.c_int)]


class _Wake(ctypes.Structure):
    _fields_ = [("late_ns", ctypes.c_int64), ("time", _Time)]


class _Advice(ctypes.Structure):
    _fields_ = [("action", ctypes.c_int), ("utilization", ctypes.c_double)]


def _int64(value: int) -> ctypes.c_int64:
    """ctypes alone would wrap a number that is too large."""
    return ctypes.c_int64(array.array("q", [value])[0])


def _load_library() -> ctypes.CDLL:
    name = os.environ.get("SONDE_LIBRARY") or "libsonde.so.1"
    try:
        # The calls are too short to be worth letting go of the interpreter's lock.
        library = ctypes.PyDLL(name)
    except OSError as error:
        raise SondeError(f"cannot load libsonde: {error}; install it, give its path in "
                         "SONDE_LIBRARY, or use Client, which needs none") from error
    library.sonde_strerror.restype = ctypes.c_char_p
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
                    _STATES_WITH_TIME[time.state])

    def now(self) -> Time:
        time = _Time()
        return self._checked(self._library.sonde_now(self._handle, ctypes.byref(time)), time)

    def _convert(self, clock: int, stamp: int) -> Time:
        time = _Time()
        result = self._library.sonde_convert(self._handle, clock, _int64(stamp), ctypes.byref(time))
        return self._checked(result, time)

    def from_wall(self, wall_ns: int) -> Time:
        """Cluster time at a time.time_ns() of the last five minutes."""
        return self._convert(_WALL_CLOCK, wall_ns)

    def from_raw(self, raw_ns: int) -> Time:
        """The same at a time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)."""
        return self._convert(_LOCAL_CLOCK, raw_ns)

    def _convert_batch(self, clock: int, stamps: Iterable[int]) -> list[Optional[Time]]:
        given = array.array("q", stamps)
        times = (_Time * len(given))()
        self._library.sonde_convert_batch(self._handle, clock, ctypes.c_void_p(given.buffer_info()[0]),
                                          ctypes.c_size_t(len(given)), times)
        return [Time(cluster_ns, earliest_ns, latest_ns, f"{timescale:016x}", _STATES_WITH_TIME[state])
                if state in _STATES_WITH_TIME else None
                for cluster_ns, earliest_ns, latest_ns, timescale, state
                in _TIME_LAYOUT.iter_unpack(bytes(times))]

    def from_wall_batch(self, walls_ns: Iterable[int]) -> list[Optional[Time]]:
        """As from_wall() for each, with None for a stamp that has no cluster time."""
        return self._convert_batch(_WALL_CLOCK, walls_ns)

    def from_raw_batch(self, raws_ns: Iterable[int]) -> list[Optional[Time]]:
        """As from_raw() for each, with None for a stamp that has no cluster time."""
        return self._convert_batch(_LOCAL_CLOCK, raws_ns)

    def _convert_back(self, clock: int, cluster_ns: int) -> Stamp:
        stamp = _Time()  # struct sonde_stamp has the same layout
        result = self._library.sonde_convert_back(self._handle, clock, _int64(cluster_ns),
                                                  ctypes.byref(stamp))
        return Stamp(*self._checked(result, stamp))

    def to_wall(self, cluster_ns: int) -> Stamp:
        """time.time_ns() at a cluster time from five minutes ago to a day ahead."""
        return self._convert_back(_WALL_CLOCK, cluster_ns)

    def to_raw(self, cluster_ns: int) -> Stamp:
        """The same for CLOCK_MONOTONIC_RAW."""
        return self._convert_back(_LOCAL_CLOCK, cluster_ns)

    def utc(self, cluster_ns: Optional[int] = None) -> Optional[Utc]:
        """UTC now, or at a cluster time of the last five minutes. None if it is unknown."""
        utc = (ctypes.c_int64 * 3)()
        if cluster_ns is None:
            result = self._library.sonde_utc_now(self._handle, utc)
        else:
            result = self._library.sonde_utc_at(self._handle, _int64(cluster_ns), utc)
        if result < 0 and result != -errno.ENOMSG:
            raise NoTime(self._explain(result))
        return Utc(*utc) if result == 0 else None

    def wait_until(self, cluster_ns: int) -> int:
        """Returns at that cluster time, with how many ns late it woke.

        Raises NoTime if there is none when it is called, or at that instant.
        """
        instant, wake = _int64(cluster_ns), _Wake()
        due_ns = cluster_ns - self.now().cluster_ns + clock_gettime_ns(CLOCK_MONOTONIC_RAW)
        while (left_ns := due_ns - clock_gettime_ns(CLOCK_MONOTONIC_RAW)) > _LAST_STRETCH_NS:
            sleep(min((left_ns - _LAST_STRETCH_NS) * 7 // 8, _LONGEST_SLEEP_NS) / 1e9)
            try:
                due_ns = cluster_ns - self.now().cluster_ns + clock_gettime_ns(CLOCK_MONOTONIC_RAW)
            except NoTime:
                pass  # a daemon that restarts may have the time again before it is needed
        while (result := self._library.sonde_wait_until(self._handle, instant,
                                                        ctypes.byref(wake))) == -errno.EINTR:
            pass
        if result < 0:
            raise NoTime(self._explain(result))
        return int(wake.late_ns)

    def throttle(self) -> Advice:
        """With no daemon, the advice is NONE and the utilization None."""
        advice = _Advice()
        self._library.sonde_throttle(self._handle, ctypes.byref(advice))
        return Advice(Action(advice.action),
                      None if math.isnan(advice.utilization) else advice.utilization)
