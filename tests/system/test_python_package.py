# SPDX-License-Identifier: BSD-3-Clause
"""The Python package, as pip installs it, against real daemons."""

import concurrent.futures
import importlib
import json
import os
import shutil
import sys
import time

import pytest

from lab.daemon import Clock
from lab.programs import BUILD, ROOT, run
from lab.scheduling import A3_HOST

SOURCE = ROOT / "lib/client/python"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    shutil.copytree(SOURCE, folder / "source")
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation",
        "--disable-pip-version-check", "--target", folder / "site", folder / "source")
    assert (folder / "site/sonde/py.typed").exists()
    return folder / "site"


@pytest.fixture
def sonde(installed, monkeypatch):
    monkeypatch.syspath_prepend(installed)
    monkeypatch.setenv("SONDE_LIBRARY", str(BUILD / "libsonde.so"))
    return importlib.import_module("sonde")


@pytest.fixture
def daemon(fleet):
    started, _ = fleet.on_loopback(2, "--topology", A3_HOST, "--window", "250ms")
    started.connect().close()
    return started


def test_the_example_orchestrator_runs_and_leaves_nothing_held(installed, daemon):
    env = {**os.environ, "PYTHONPATH": str(installed), "SONDE_DIR": str(daemon.dir)}
    output = run(sys.executable, SOURCE / "examples/orchestrator.py", env=env).stdout
    assert "NICs: eth1 eth2 eth3 eth4" in output and "expert_ffn: a batch of" in output
    assert daemon.query("leases")["leases"] == []


def test_time_from_shared_memory_lies_between_two_queries(sonde, daemon):
    with sonde.Client(daemon.dir) as client:
        assert client.routes()["node"] == client.routes(daemon.name)["node"] == daemon.name
        before, clock = client.wait_for_sync(), sonde.Clock(daemon.dir)
        read, after = clock.now(), client.now()
        assert before.earliest_ns <= read.latest_ns and read.earliest_ns <= after.latest_ns
        assert read.timescale_id == after.timescale_id
        assert clock.throttle().utilization is client.throttle().utilization is None
        with pytest.raises(sonde.NoTime):
            clock.from_wall(1)
        daemon.stop()
        with pytest.raises(sonde.NoTime):
            clock.now()
        with pytest.raises(sonde.Unreachable, match="start sonded"):
            client.now()


def test_heavy_operations_of_many_threads_never_overlap(sonde, daemon):
    inside = []

    def work(number):
        with client.heavy("expert_ffn"):
            inside.append(number)
            time.sleep(0.002)
            assert inside == [number]
            inside.clear()

    with sonde.Client(daemon.dir) as client, concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(24)))
        with pytest.raises(sonde.NoToken), client.heavy("expert_ffn"):
            with client.heavy("layer_norm") as light, client.heavy("expert_ffn", wait=0.01):
                pass
        assert light is None and client.leases() == []


def test_an_allocation_tells_its_health_and_can_keep_degraded_nics(sonde, daemon, monkeypatch):
    with sonde.Client(daemon.dir) as client:
        asked, query = [], client.query
        monkeypatch.setattr(client, "query", lambda name, **rest: asked.append(rest) or query(name, **rest))
        allocation = client.allocate(gpus=[0], dry_run=True, keep_degraded=True)
    assert asked[0]["keep_degraded"] is True
    assert allocation.health == {"eth1": "unknown"} and "eth1 is unknown" in allocation.warnings[0]


def test_a_matrix_is_started_awaited_and_cancelled(sonde, daemon):
    with sonde.Client(daemon.dir) as client:
        run = client.matrix_start(["n0", "n1"], pattern="rail", exchanges=20, cadence=0.001,
                                  threshold=0.5, watch=0.01)["run"]
        result = client.matrix_result(run)
        assert (result["state"], result["cadence_ns"], result["exchanges"]) == ("completed", 10**6, 20)
        assert sorted(port["node"] for port in result["ports"]) == ["n0", "n1"]
        assert len(result["cells"]) == result["pairs"] == 2 and "cursor" not in result
        client.matrix_start(exchanges=90, cadence=0.1, watch=0.01, detach=True)
    with sonde.Client(daemon.dir) as client:
        assert client.matrix_status()["state"] == "running"
        assert client.matrix_cancel()["state"] == "cancelled"
        with pytest.raises(sonde.QueryError) as refusal:
            client.matrix_result(run)
        assert refusal.value.code == "no_matrix"


def test_the_pages_of_a_matrix_are_joined(sonde, monkeypatch):
    status = {"run": "r", "state": "completed"}
    replies = {None: status,
               0: {**status, "ports": [1], "findings": [], "cells": [1], "cursor": 1},
               1: {"ports": [2], "findings": [1], "cells": [2], "cursor": 2},
               2: {"cells": [3], "cursor": None}}
    client = sonde.Client()
    monkeypatch.setattr(client, "query", lambda _, run, cursor=None: replies[cursor])
    assert client.matrix_result() == {**status, "ports": [1, 2], "findings": [1], "cells": [1, 2, 3]}


def test_a_client_outlives_errors_and_a_restart(sonde, daemon):
    with sonde.Client(daemon.dir) as client:
        news = client.subscribe("lease")
        allocation = client.allocate(2, gpus=range(2, 4), owner="job")
        assert allocation.env_for(3)["NCCL_SOCKET_IFNAME"] == "=eth2"
        assert next(news)["lease"] == allocation.lease
        with pytest.raises(sonde.QueryError) as refusal:
            client.allocate(8, max_per_nic=8)
        assert refusal.value.code == "no_capacity"
        daemon.stop()
        daemon.start().connect().close()
        assert [lease["lease"] for lease in client.leases("job")] == [allocation.lease]


def test_a_profiled_run_can_be_aligned_from_its_own_folder(sonde, fleet, tmp_path):
    reference, daemon = fleet.on_loopback(2, "--window", "250ms", start=False)
    daemon.clock = Clock()  # the profiler stamps with the true wall clock
    reference.start()
    daemon.start()
    traces = tmp_path / "traces"
    with sonde.Client(daemon.dir) as client, sonde.profiled(traces, client=client, rank=3):
        before, wall_ns, after = client.now(), time.time_ns(), client.now()
        (traces / "container.json").write_text(json.dumps({
            "baseTimeNanoseconds": wall_ns,
            "traceEvents": [{"ph": "i", "name": "step", "pid": 1, "tid": 1, "ts": 0}]}))
    assert json.loads((traces / "n1.rank3.sonde-note").read_text())["node"] == "n1"
    assert not list(traces.glob("n1.*.json"))

    run(BUILD / "sonde", "align", "--journal", traces, "-o", tmp_path / "merged.json", traces)
    merged = json.loads((tmp_path / "merged.json").read_text())
    step, = (event for event in merged["traceEvents"] if event["name"] == "step")
    cluster_ns = merged["baseTimeNanoseconds"] + round(1000 * step["ts"])
    assert before.earliest_ns <= cluster_ns <= after.latest_ns
