# SPDX-License-Identifier: BSD-3-Clause
"""The answers that programs use most. Other replies are plain dictionaries."""

import enum
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Optional

Reply = dict[str, Any]


class Time(NamedTuple):
    """The true cluster time lies from earliest_ns to latest_ns."""

    cluster_ns: int
    earliest_ns: int
    latest_ns: int
    timescale_id: str
    state: str  # "in_sync" or "holdover"


class Stamp(NamedTuple):
    """What one of this host's clocks reads at some cluster time, and the bounds of that."""

    stamp_ns: int
    earliest_ns: int
    latest_ns: int
    timescale_id: str
    state: str


class Utc(NamedTuple):
    """Unix time by most hosts' wall clocks. The truth lies from earliest_ns to latest_ns."""

    utc_ns: int
    earliest_ns: int
    latest_ns: int


class Now(Time):
    """A Time that also tells how far it is from the wall clock. It unpacks as a Time does."""

    wall_offset_ns: int  # cluster time less this host's wall clock
    utc: Optional[Utc]  # None if it is unknown
    utc_outside: dict[str, int]  # hosts whose wall clocks lie outside it, and their errors in ns


class Action(enum.IntEnum):
    """In rising order of severity."""

    NONE = 0
    REDUCE_BATCH = 1
    DELAY_LAUNCH = 2
    FALLBACK_CPU = 3


class Advice(NamedTuple):
    action: Action
    utilization: Optional[float]  # None if unknown
    reason: Optional[str] = None  # shared memory carries none


@dataclass(frozen=True)
class Allocation:
    lease: Optional[str]  # None for a dry run
    env: dict[str, str]
    gpus: list[Reply]
    nics: list[Reply]
    reasons: list[str]
    health: dict[str, str]  # by NIC, when the daemon answered
    warnings: list[str]  # of NICs that are not healthy or left out, and GPUs that are leased twice
    rails: Optional[list[str]] = None  # those of a job of several hosts, if they could be fixed
    left_out: list[Reply] = field(default_factory=list)  # each has `nic`, `rail` and `reason`

    def env_for(self, gpu: int) -> dict[str, str]:
        """The settings for the process that drives the GPU with this index."""
        return dict({entry["index"]: entry["env"] for entry in self.gpus}[gpu])
