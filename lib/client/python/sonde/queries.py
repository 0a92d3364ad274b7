# SPDX-License-Identifier: BSD-3-Clause
"""The methods that Client and AsyncClient share, each written once, as a coroutine."""

import abc
import contextvars
import dataclasses
import math
import time
from collections.abc import Sequence
from typing import Any, Literal, Optional, Union

from .errors import NoTime, Unreachable
from .method import method
from .values import Action, Advice, Allocation, Now, Reply, Utc

FleetChange = Literal["health", "fault", "member", "timescale"]

_POLL_S = 0.05
_POLL_S_PER_HOST = 0.0002

_token = contextvars.ContextVar[Optional[str]]("sonde_token", default=None)


def _milliseconds(seconds: Optional[float]) -> Optional[int]:
    return None if seconds is None else math.ceil(seconds * 1000)


def _nanoseconds(seconds: Optional[float]) -> Optional[int]:
    return None if seconds is None else round(seconds * 1e9)


class Queries(abc.ABC):
    """A method may await only _ask(), _sleep() and Queries.another(self): Client has no event loop."""

    @abc.abstractmethod
    async def _ask(self, query_type: str, **fields: Any) -> Reply:
        """The client's query(). Fields that are None are left out."""

    @abc.abstractmethod
    async def _sleep(self, seconds: float) -> None:
        ...

    @method
    async def now(self) -> Now:
        """Cluster time when the daemon answered. Clock.now() is far quicker."""
        reply = await self._ask("now")
        if reply["cluster_ns"] is None:
            reason = "; ".join(reply[key] for key in ("reason", "explanation") if key in reply)
            raise NoTime(f"{reply['node']} has no cluster time: {reason}")
        now = Now(*(reply[field] for field in Now._fields))
        now.wall_offset_ns = reply["wall_offset_ns"]
        now.utc = (None if reply["utc_ns"] is None
                   else Utc(reply["utc_ns"], reply["utc_earliest_ns"], reply["utc_latest_ns"]))
        now.utc_outside = {host["node"]: host["wall_error_ns"] for host in reply["utc_outside"]}
        return now

    @method
    async def journal_time(self, wall_ns: int) -> int:
        """Cluster time at a time.time_ns() of any age, for the span of a `journal` query."""
        return int((await self._ask("journal_time", wall_ns=wall_ns))["cluster_ns"])

    @method
    async def wait_for_sync(self, timeout: float = 60, within: Optional[float] = None) -> Now:
        """Also waits for a daemon that has yet to start.

        With `within`, it also waits until the interval's half-width is at most that.
        """
        if within is not None and not within > 0:
            raise ValueError(f"within must be a positive number of seconds, not {within}")
        deadline = time.monotonic() + timeout
        while True:
            try:
                now = await Queries.now(self)
                half_width = (now.latest_ns - now.earliest_ns) / 2e9
                if now.state != "in_sync":
                    trouble = f"the node is in {now.state}"
                elif within is not None and half_width > within:
                    trouble = f"the interval's half-width is {half_width:.3g} s, not {within:g} s"
                else:
                    return now
            except (NoTime, Unreachable) as error:
                trouble = str(error)
            if time.monotonic() >= deadline:
                raise NoTime(f"not in sync within {timeout:g} s: {trouble}")
            await self._sleep(_POLL_S)

    @method
    async def throttle(self, resource: Optional[str] = None) -> Advice:
        reply = await self._ask("throttle", resource=resource)
        return Advice(Action[reply["action"]], reply["utilization"], reply["reason"])

    @method
    async def work_packet(self, operation: str, device_target: str = "auto",
                          packet_id: object = None) -> Reply:
        """Inside a heavy() block, the answer allows for that block's token."""
        data = {"packet_id": packet_id, "operation": operation, "device_target": device_target}
        if (lease := _token.get()) is not None:
            data["lease"] = lease
        return dict((await self._ask("work_packet", data=data))["result"])

    @method
    async def fleet(self, nodes: Union[str, Sequence[str], None] = None) -> list[Reply]:
        """The hosts, best first. `nodes` is a hostlist or a list of names."""
        return list((await self._ask("fleet", nodes=nodes))["hosts"])

    @method
    async def telemetry(self, node: Optional[str] = None) -> Reply:
        """Of this host or another member. Its `ports` have the `health` that `sonde health` judges."""
        return dict((await self._ask("get_telemetry", node=node))["telemetry"])

    @method
    async def members(self) -> dict[str, str]:
        """Each member's state: "active", "silent", "left", "absent" or "unknown"."""
        return dict((await self._ask("members"))["states"])

    @method
    async def force_quorum(self) -> None:
        """Lets this node, and those who join it, go on without the majority. For root only."""
        await self._ask("force_quorum")

    @method
    async def clear(self, *ports: str) -> list[str]:
        """Forgets the drops of these ports, or of all, and gives those that had any. For root only."""
        return list((await self._ask("clear", ports=list(ports)))["cleared"])

    @method
    async def forget(self, nodes: Union[str, Sequence[str]]) -> list[str]:
        """Drops hosts that are gone for good from the roster, and gives their names. For root only."""
        return list((await self._ask("forget", nodes=nodes))["forgotten"])

    @method
    async def routes(self, node: Optional[str] = None) -> Reply:
        """The reply, with the `ports` and traced `routes` of this host or of another member."""
        return await self._ask("routes", node=node)

    @method
    async def diagnose(self, nodes: Union[str, Sequence[str], None] = None, *,
                       threshold: Optional[float] = None, max_loss: Optional[float] = None,
                       timeout: float = 20) -> Reply:
        """The reply, with `faults`, `notes` and `partial`."""
        return await self._ask("diagnose", nodes=nodes, threshold_ns=_nanoseconds(threshold),
                               max_loss=max_loss, timeout_ms=_milliseconds(timeout))

    @method
    async def faults(self) -> Reply:
        """The open `faults`, as the reference's standing diagnosis last found them `age_ms` ago."""
        return await self._ask("faults")

    @method
    async def incidents(self, since_ns: Optional[int] = None, until_ns: Optional[int] = None,
                        nodes: Union[str, Sequence[str], None] = None) -> Reply:
        """The `faults` of a span of cluster time, which journal_time() gives for the wall clock's."""
        return await self._ask("incidents", since_ns=since_ns, until_ns=until_ns, nodes=nodes)

    @method
    async def clear_fault(self, fault: str) -> None:
        """Releases the flapping link with this `id`. Only for root."""
        await self._ask("clear_fault", fault=fault)

    @method
    async def map(self, *, routes_among: Optional[Sequence[str]] = None, timeout: float = 20) -> Reply:
        """The fabric. The reply has `switches`, `links`, `ports`, `groups`, `coverage` and `miswired`."""
        return await self._ask("map", routes_among=routes_among, timeout_ms=_milliseconds(timeout))

    @method
    async def check(self, nodes: Union[str, Sequence[str], None] = None, watch: float = 1) -> Reply:
        """Compares the hosts' NICs. The reply has `healthy`, `hosts` and `findings`."""
        return await self._ask("check", nodes=nodes, watch_ms=_milliseconds(watch))

    @method
    async def matrix_start(self, nodes: Union[str, Sequence[str], None] = None, *,
                           pattern: Optional[Literal["mesh", "rail", "incast", "pairs"]] = None,
                           servers: Optional[str] = None, peers: Optional[int] = None,
                           exchanges: Optional[int] = None, cadence: Optional[float] = None,
                           parallel: Optional[int] = None, threshold: Optional[float] = None,
                           max_loss: Optional[float] = None, timeout: Optional[float] = None,
                           watch: Optional[float] = None, detach: bool = False,
                           probe_bytes: Optional[int] = None, bandwidth: bool = False,
                           duration: Optional[float] = None, min_link_ratio: Optional[float] = None,
                           min_peer_ratio: Optional[float] = None, include_leased: bool = False) -> Reply:
        """Begins to measure pairs of ports, and returns the progress, with the id in `run`.

        Closing the client cancels the run, unless it is detached. `bandwidth` is for root.
        """
        return await self._ask("matrix_start", nodes=nodes, pattern=pattern, servers=servers,
                               peers=peers, exchanges=exchanges, cadence_ns=_nanoseconds(cadence),
                               parallel=parallel, threshold_ns=_nanoseconds(threshold),
                               max_loss=max_loss, timeout_ms=_milliseconds(timeout),
                               watch_ms=_milliseconds(watch), detach=detach, probe_bytes=probe_bytes,
                               bandwidth=bandwidth, duration_ms=_milliseconds(duration),
                               min_link_ratio=min_link_ratio, min_peer_ratio=min_peer_ratio,
                               include_leased=include_leased)

    @method
    async def matrix_status(self, run: Optional[str] = None) -> Reply:
        """The progress of this run, or of the latest: `state`, `pairs_done` and `coverage`."""
        return await self._ask("matrix_status", run=run)

    @method
    async def matrix_result(self, run: Optional[str] = None) -> Reply:
        """Waits for the run to end. Returns its progress with all `ports`, `findings` and `cells`."""
        status = await Queries.matrix_status(self, run)
        while status["state"] == "running":
            # Each reply lists every host.
            await self._sleep(max(_POLL_S, len(status["hosts"]) * _POLL_S_PER_HOST))
            status = await Queries.matrix_status(self, status["run"])
        page = result = await self._ask("matrix_status", run=status["run"], cursor=0)
        while page["cursor"] is not None:
            page = await self._ask("matrix_status", run=status["run"], cursor=page["cursor"])
            for key in ("ports", "findings", "cells"):
                result[key] += page.get(key, [])
        del result["cursor"]
        return result

    @method
    async def matrix_cancel(self, run: Optional[str] = None) -> Reply:
        """For the user who started the run, and root. What it has measured stays."""
        return await self._ask("matrix_cancel", run=run)

    @method
    async def allocate(self, channels: Optional[int] = None, *,
                       gpus: Optional[Sequence[Union[int, str]]] = None,
                       policy: Optional[Literal["nearest", "round-robin"]] = None,
                       reach: Optional[Literal["nearest", "numa", "any"]] = None,
                       max_per_nic: Optional[int] = None, owner: Optional[str] = None,
                       ttl: Optional[float] = None, dry_run: bool = False,
                       keep_degraded: bool = False, nodes: Union[str, Sequence[str], None] = None,
                       job: Optional[str] = None, timeout: float = 8) -> Allocation:
        """With `nodes`, all those hosts get the same rails for one `job`, or else one `owner`."""
        reply = await self._ask("allocate", channels=channels, policy=policy, reach=reach,
                                gpus=list(gpus) if isinstance(gpus, range) else gpus,
                                max_per_nic=max_per_nic, owner=owner, ttl_ms=_milliseconds(ttl),
                                dry_run=dry_run, keep_degraded=keep_degraded or None, nodes=nodes, job=job,
                                timeout_ms=None if nodes is None else _milliseconds(timeout))
        return Allocation(**{field.name: reply[field.name] for field in dataclasses.fields(Allocation)
                             if field.name in reply})

    @method
    async def place(self, hosts: int, nodes: Union[str, Sequence[str], None] = None, *,
                    allow_degraded: bool = False, timeout: float = 5) -> Reply:
        """The best hosts for one job. The reply has `nodes`, `rails`, `reasons` and `warnings`."""
        return await self._ask("place", hosts=hosts, nodes=nodes, allow_degraded=allow_degraded,
                               timeout_ms=_milliseconds(timeout))

    @method
    async def renew(self, lease: Optional[str] = None, *, owner: Optional[str] = None,
                    ttl: Optional[float] = None) -> None:
        await self._ask("renew", lease=lease, owner=owner, ttl_ms=_milliseconds(ttl))

    @method
    async def release(self, lease: Optional[str] = None, *, owner: Optional[str] = None) -> None:
        await self._ask("release", lease=lease, owner=owner)

    @method
    async def leases(self, owner: Optional[str] = None) -> list[Reply]:
        return list((await self._ask("leases", owner=owner))["leases"])
