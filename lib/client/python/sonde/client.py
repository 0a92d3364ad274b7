# SPDX-License-Identifier: BSD-3-Clause
"""Queries to the daemon."""

import contextlib
import dataclasses
import math
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Optional, Union

from .connection import Connection, Folder, run_folder
from .errors import NoTime, NoToken, QueryError, SondeError, Unreachable
from .values import Action, Advice, Allocation, Now, Reply

_POLL_S = 0.05
_POLL_S_PER_HOST = 0.0002
_CHECK_S = 50


def _milliseconds(seconds: Optional[float]) -> Optional[int]:
    return None if seconds is None else math.ceil(seconds * 1000)


def _nanoseconds(seconds: Optional[float]) -> Optional[int]:
    return None if seconds is None else round(seconds * 1e9)


def _request(query_type: str, **fields: Any) -> Reply:
    given = {key: value for key, value in fields.items() if value is not None}
    return {"type": query_type, **given}


class Client:
    """Threads may share a client, and it survives fork() and restarts of the daemon.

    A subscription does not: it raises Unreachable when the daemon stops. Subscribe again then.

    `folder` is the daemon's run folder: by default $SONDE_DIR, or else /run/sonde. Durations are in
    seconds.
    """

    def __init__(self, folder: Optional[Folder] = None, timeout: float = 10) -> None:
        self.folder = run_folder(folder)
        self.timeout = timeout
        self._idle: list[Connection] = []

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _take_connection(self) -> Connection:
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).is_usable():
                connection.close()
            return connection
        return Connection(self.folder)

    def query(self, query_type: str, **fields: Any) -> Reply:
        """Any query. Raises QueryError if the daemon refuses it."""
        waits_s = (fields.get("wait_ms") or fields.get("timeout_ms") or 0) / 1000
        if query_type in ("check", "matrix_start"):
            waits_s = (fields.get("watch_ms") or 0) / 1000 + _CHECK_S
        connection = self._take_connection()
        try:
            reply = connection.exchange(_request(query_type, **fields), self.timeout + waits_s)
        except QueryError:
            self._idle.append(connection)
            raise
        except BaseException:
            # Its reply may yet come, and would be taken for the next query's.
            connection.close()
            raise
        self._idle.append(connection)
        return reply

    def now(self) -> Now:
        """Cluster time when the daemon answered. Clock.now() is far quicker."""
        reply = self.query("now")
        if reply["cluster_ns"] is None:
            reason = "; ".join(reply[key] for key in ("reason", "explanation") if key in reply)
            raise NoTime(f"{reply['node']} has no cluster time: {reason}")
        now = Now(*(reply[field] for field in Now._fields))
        now.wall_offset_ns = reply["wall_offset_ns"]
        return now

    def journal_time(self, wall_ns: int) -> int:
        """Cluster time at a time.time_ns() of any age, for the span of a `journal` query."""
        return int(self.query("journal_time", wall_ns=wall_ns)["cluster_ns"])

    def wait_for_sync(self, timeout: float = 60) -> Now:
        """Also waits for a daemon that has yet to start."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                now = self.now()
                if now.state == "in_sync":
                    return now
                trouble = f"the node is in {now.state}"
            except (NoTime, Unreachable) as error:
                trouble = str(error)
            if time.monotonic() >= deadline:
                raise NoTime(f"not in sync within {timeout:g} s: {trouble}")
            time.sleep(_POLL_S)

    def throttle(self, resource: Optional[str] = None) -> Advice:
        reply = self.query("throttle", resource=resource)
        return Advice(Action[reply["action"]], reply["utilization"], reply["reason"])

    def work_packet(self, operation: str, device_target: str = "auto",
                    packet_id: object = None) -> Reply:
        data = {"packet_id": packet_id, "operation": operation, "device_target": device_target}
        return dict(self.query("work_packet", data=data)["result"])

    def fleet(self, nodes: Union[str, Sequence[str], None] = None) -> list[Reply]:
        """The hosts, best first. `nodes` is a hostlist or a list of names."""
        return list(self.query("fleet", nodes=nodes)["hosts"])

    def members(self) -> dict[str, str]:
        """Each member's state: "active", "silent", "left", "absent" or "unknown"."""
        return dict(self.query("members")["states"])

    def force_quorum(self) -> None:
        """Lets this node, and those who join it, go on without the majority. For root only."""
        self.query("force_quorum")

    def forget(self, nodes: Union[str, Sequence[str]]) -> list[str]:
        """Drops hosts that are gone for good from the roster, and gives their names. For root only."""
        return list(self.query("forget", nodes=nodes)["forgotten"])

    def routes(self, node: Optional[str] = None) -> Reply:
        """The reply, with the `ports` and traced `routes` of this host or of another member."""
        return self.query("routes", node=node)

    def diagnose(self, nodes: Union[str, Sequence[str], None] = None, *,
                 threshold: Optional[float] = None, max_loss: Optional[float] = None,
                 timeout: float = 20) -> Reply:
        """The reply, with `faults`, `notes` and `partial`."""
        return self.query("diagnose", nodes=nodes, threshold_ns=_nanoseconds(threshold),
                          max_loss=max_loss, timeout_ms=_milliseconds(timeout))

    def map(self, *, routes_among: Optional[Sequence[str]] = None, timeout: float = 20) -> Reply:
        """The fabric. The reply has `switches`, `links`, `ports`, `groups`, `coverage` and `miswired`."""
        return self.query("map", routes_among=routes_among, timeout_ms=_milliseconds(timeout))

    def check(self, nodes: Union[str, Sequence[str], None] = None, watch: float = 1) -> Reply:
        """Compares the hosts' NICs. The reply has `healthy`, `hosts` and `findings`."""
        return self.query("check", nodes=nodes, watch_ms=_milliseconds(watch))

    def matrix_start(self, nodes: Union[str, Sequence[str], None] = None, *,
                     pattern: Optional[Literal["mesh", "rail", "incast", "pairs"]] = None,
                     servers: Optional[str] = None, peers: Optional[int] = None,
                     exchanges: Optional[int] = None, cadence: Optional[float] = None,
                     parallel: Optional[int] = None, threshold: Optional[float] = None,
                     max_loss: Optional[float] = None, timeout: Optional[float] = None,
                     watch: Optional[float] = None, detach: bool = False) -> Reply:
        """Begins to measure pairs of ports, and returns the progress, with the id in `run`.

        Closing the client cancels the run, unless it is detached.
        """
        return self.query("matrix_start", nodes=nodes, pattern=pattern, servers=servers,
                          peers=peers, exchanges=exchanges, cadence_ns=_nanoseconds(cadence),
                          parallel=parallel, threshold_ns=_nanoseconds(threshold),
                          max_loss=max_loss, timeout_ms=_milliseconds(timeout),
                          watch_ms=_milliseconds(watch), detach=detach)

    def matrix_status(self, run: Optional[str] = None) -> Reply:
        """The progress of this run, or of the latest: `state`, `pairs_done` and `coverage`."""
        return self.query("matrix_status", run=run)

    def matrix_result(self, run: Optional[str] = None) -> Reply:
        """Waits for the run to end. Returns its progress with all `ports`, `findings` and `cells`."""
        status = self.matrix_status(run)
        while status["state"] == "running":
            # Each reply lists every host.
            time.sleep(max(_POLL_S, len(status["hosts"]) * _POLL_S_PER_HOST))
            status = self.matrix_status(status["run"])
        page = result = self.query("matrix_status", run=status["run"], cursor=0)
        while page["cursor"] is not None:
            page = self.query("matrix_status", run=status["run"], cursor=page["cursor"])
            for key in ("ports", "findings", "cells"):
                result[key] += page.get(key, [])
        del result["cursor"]
        return result

    def matrix_cancel(self, run: Optional[str] = None) -> Reply:
        """For the user who started the run, and root. What it has measured stays."""
        return self.query("matrix_cancel", run=run)

    def allocate(self, channels: Optional[int] = None, *,
                 gpus: Optional[Sequence[Union[int, str]]] = None,
                 policy: Optional[Literal["nearest", "round-robin"]] = None,
                 reach: Optional[Literal["nearest", "numa", "any"]] = None,
                 max_per_nic: Optional[int] = None, owner: Optional[str] = None,
                 ttl: Optional[float] = None, dry_run: bool = False,
                 keep_degraded: bool = False) -> Allocation:
        reply = self.query("allocate", channels=channels, policy=policy, reach=reach,
                           gpus=list(gpus) if isinstance(gpus, range) else gpus,
                           max_per_nic=max_per_nic, owner=owner, ttl_ms=_milliseconds(ttl),
                           dry_run=dry_run, keep_degraded=keep_degraded or None)
        return Allocation(*(reply[field.name] for field in dataclasses.fields(Allocation)))

    def renew(self, lease: Optional[str] = None, *, owner: Optional[str] = None,
              ttl: Optional[float] = None) -> None:
        self.query("renew", lease=lease, owner=owner, ttl_ms=_milliseconds(ttl))

    def release(self, lease: Optional[str] = None, *, owner: Optional[str] = None) -> None:
        self.query("release", lease=lease, owner=owner)

    def leases(self, owner: Optional[str] = None) -> list[Reply]:
        return list(self.query("leases", owner=owner)["leases"])

    def subscribe(self, *types: str) -> Iterator[Reply]:
        """Records and changes of these types, or of all, from this call on."""
        return self._stream(_request("subscribe", types=types or None))

    def subscribe_fleet(self, *types: Literal["health", "fault", "member", "timescale"]
                        ) -> Iterator[Reply]:
        """The whole fleet's changes of these types, or of all, and any of the type "gap".

        The hosts that are not healthy and the open faults come first, marked `initial`.
        """
        return self._stream(_request("subscribe", fleet=True, types=types or None))

    def _stream(self, request: Reply) -> Iterator[Reply]:
        def stream() -> Iterator[Reply]:
            with contextlib.closing(Connection(self.folder)) as connection:
                yield connection.exchange(request, self.timeout)
                while True:
                    yield connection.exchange(None, None)

        news = stream()
        next(news)
        return news

    @contextlib.contextmanager
    def heavy(self, operation: str, wait: float = 60,
              ttl: Optional[float] = None) -> Iterator[Optional[str]]:
        """Holds a token while the block runs, or raises NoToken after waiting for one.

        Gives the token's lease, for renew(), or None if the operation is light. The token has a
        connection of its own, so it ends if this process does.
        """
        request = _request("acquire", operation=operation, wait_ms=_milliseconds(wait),
                           ttl_ms=_milliseconds(ttl))
        with contextlib.closing(self._take_connection()) as connection:
            reply = connection.exchange(request, self.timeout + wait)
            if not reply["granted"]:
                raise NoToken(f"{operation}: {reply['reason']}")
            try:
                yield reply.get("lease")
            finally:
                # Closing is not enough, for a forked child may share the connection.
                if "lease" in reply:
                    self._give_back(connection, reply["lease"], operation)

    def _give_back(self, connection: Connection, lease: str, operation: str) -> None:
        try:
            connection.exchange(_request("release", lease=lease), self.timeout)
        except SondeError as error:
            warnings.warn(f"{operation} lost its token before it ended: {error}", RuntimeWarning)
