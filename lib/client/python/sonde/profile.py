# SPDX-License-Identifier: BSD-3-Clause
"""What `sonde align` needs to know about a profiler run, left beside its traces."""

import contextlib
import json
import os
import socket
import time
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Optional

from .client import Client
from .connection import Folder
from .errors import NoTime, SondeError
from .values import Reply

_RECORD_TYPES = ["clock", "wall", "timescale", "run"]
_POLL_S = 0.2
# Not .json: Holistic Trace Analysis takes every such file in the folder for a trace.
_NOTE_SUFFIX = ".sonde-note"


@contextlib.contextmanager
def profiled(folder: Folder, *, client: Optional[Client] = None, rank: Optional[int] = None,
             timeout: float = 60) -> Iterator[None]:
    """Goes round a profiler run that writes its traces in `folder`.

    It first waits for sync, and raises NoTime if none comes. Afterwards it writes NODE.sonde-note,
    which names the node, and NODE.journal.jsonl, with its clock records for the run; for those it
    waits up to one of the daemon's windows. Trouble at that stage is only a warning, so as not to
    cost the run. `rank` defaults to $RANK, and goes into both names.
    """
    if rank is None and os.environ.get("RANK", "").isdecimal():
        rank = int(os.environ["RANK"])
    with contextlib.ExitStack() as stack:
        daemon = client or stack.enter_context(Client())
        start = daemon.wait_for_sync(timeout)
        note = {"v": 1, "node": daemon.query("health_check")["node"],
                "host_name": socket.gethostname(), "timescale_id": start.timescale_id,
                "start_cluster_ns": start.earliest_ns, "start_wall_ns": time.time_ns()}
        if rank is not None:
            note["rank"] = rank
        stem = note["node"] if rank is None else f"{note['node']}.rank{rank}"
        # Now already, so that a run that is killed still names its node.
        _write(Path(folder, stem + _NOTE_SUFFIX), json.dumps(note) + "\n")
        try:
            yield
        finally:
            try:
                _finish(daemon, note, Path(folder), stem, timeout)
            except (SondeError, OSError) as error:
                warnings.warn(f"no journal was left in {folder}: {error}; fetch it with "
                              "`sonde journal`", RuntimeWarning)


def _write(path: Path, text: str) -> None:
    """Whole or not at all, even if several processes write the same file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def _read_journal(daemon: Client, since_ns: int) -> str:
    pages: list[Reply] = []
    while not pages or not pages[-1]["done"]:
        pages.append(daemon.query("journal", since_ns=since_ns, types=_RECORD_TYPES,
                                  cursor=pages[-1]["cursor"] if pages else None))
    return "".join(page["lines"] for page in pages)


def _covers(journal: str, local_ns: int) -> bool:
    types = {record["type"] for record in map(json.loads, journal.splitlines())
             if record.get("t_ns", local_ns) > local_ns}
    return {"clock", "wall"} <= types


def _finish(daemon: Client, note: Reply, folder: Path, stem: str, timeout: float) -> None:
    note["end_wall_ns"] = time.time_ns()
    end = daemon.query("now")
    if end["cluster_ns"] is None:
        raise NoTime(f"{note['node']} lost cluster time during the run")
    note["end_cluster_ns"] = end["latest_ns"]
    _write(folder / (stem + _NOTE_SUFFIX), json.dumps(note) + "\n")

    deadline = time.monotonic() + timeout
    while not _covers(_read_journal(daemon, end["earliest_ns"]), end["local_ns"]):
        if time.monotonic() >= deadline:
            raise NoTime(f"the journal did not reach the run's end within {timeout:g} s")
        time.sleep(_POLL_S)
    _write(folder / f"{stem}.journal.jsonl", _read_journal(daemon, note["start_cluster_ns"]))
