# SPDX-License-Identifier: BSD-3-Clause
"""The Python package, as pip installs it, against real daemons."""

import asyncio
import concurrent.futures
import gc
import importlib
import json
import os
import shutil
import sys
import time

import pytest

from lab.daemon import Clock
from lab.programs import BUILD, ROOT, run, wait_for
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


@pytest.fixture(scope="module")
def sonde(installed):
    with pytest.MonkeyPatch.context() as patch:
        # Other tests import the package from the source tree.
        for name in [name for name in sys.modules if name.partition(".")[0] == "sonde"]:
            patch.delitem(sys.modules, name)
        patch.syspath_prepend(installed)
        patch.setenv("SONDE_LIBRARY", str(BUILD / "libsonde.so"))
        package = importlib.import_module("sonde")
        assert package.__file__ == str(installed / "sonde/__init__.py")
        yield package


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
        assert client.telemetry()["ports"][0]["port"] == "udp:lo"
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


def test_wait_for_sync_waits_for_a_narrow_interval(sonde, fleet):
    _, follower = fleet.on_loopback(2, "--window", "250ms")
    with sonde.Client(follower.dir) as client:
        now = client.wait_for_sync(within=0.01)
        assert 2 < now.latest_ns - now.earliest_ns <= 2e7
        with pytest.raises(sonde.NoTime, match="half-width is .* not 1e-09 s"):
            client.wait_for_sync(0.1, within=1e-9)
        with pytest.raises(ValueError, match="positive"):
            client.wait_for_sync(within=0)


def test_a_token_neither_ends_a_matrix_nor_stays_after_a_restart(sonde, daemon):
    with sonde.Client(daemon.dir) as client:
        client.wait_for_sync()
        client.matrix_start(exchanges=90, cadence=0.1, watch=0.01)
        with client.heavy("expert_ffn"):
            pass
        with client.heavy("expert_ffn"):
            assert client.matrix_status()["state"] == "running"
            daemon.stop()
            daemon.start().connect().close()
            assert len(client.leases()) == 1
        assert client.leases() == []


def test_work_is_delayed_while_somebody_else_holds_the_token(sonde, daemon):
    def advice(operation, device="auto"):
        result = daemon.query("work_packet", data={"operation": operation, "device_target": device})["result"]
        return result["action"], result["delay_ms"], result["waits_for_token"]

    with sonde.Client(daemon.dir) as client:
        with client.heavy("expert_ffn"), client.heavy("layer_norm"):
            assert advice("large_matmul") == ("DELAY_LAUNCH", 10, True)
            assert advice("layer_norm") == advice("large_matmul", "cpu") == ("NONE", 0, False)
            assert client.work_packet("expert_ffn")["delay_ms"] == 0
        assert advice("large_matmul") == ("NONE", 0, False)
        client.query("acquire", operation="expert_ffn")
        assert advice("large_matmul")[2] and not client.work_packet("expert_ffn")["waits_for_token"]


def test_many_tasks_share_an_async_client(sonde, daemon):
    inside = []

    async def work(client, number):
        async with client.heavy("expert_ffn"):
            inside.append(number)
            await asyncio.sleep(0.002)
            assert inside == [number]
            inside.clear()

    async def main(client):
        gc.collect()
        before = len(os.listdir("/proc/self/fd"))
        async with client:
            await client.wait_for_sync()
            await asyncio.gather(*(work(client, number) for number in range(24)))
            packets = await asyncio.gather(*(client.work_packet("x", packet_id=n) for n in range(500)))
            assert [packet["packet_id"] for packet in packets] == list(range(500))
            assert len(os.listdir("/proc/self/fd")) <= before + 64
            with pytest.raises(sonde.QueryError):
                await client.query("now", padding="x" * 1_000_000)
            with pytest.raises(sonde.NoToken):
                async with client.heavy("expert_ffn"), client.heavy("expert_ffn", wait=0.01):
                    pass
            assert await client.leases() == []
        assert len(os.listdir("/proc/self/fd")) == before

    client = sonde.AsyncClient(daemon.dir)
    asyncio.run(main(client))
    asyncio.run(main(client))


def test_a_task_that_is_cancelled_at_any_step_holds_no_token(sonde, daemon):
    async def use(client):
        async with client.heavy("expert_ffn"):
            await asyncio.sleep(0)

    async def is_cancelled_after(client, steps):
        async with client.heavy("expert_ffn", wait=10):
            task = asyncio.create_task(use(client))
            if steps == 0:
                await asyncio.sleep(0.01)
                task.cancel()
        for _ in range(steps):
            daemon.query("leases")  # so that the task's reply has come by its next step
            await asyncio.sleep(0)
        cancelled = steps == 0 or task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() == cancelled
        wait_for("no token", lambda: daemon.query("leases")["leases"] == [])
        return cancelled

    async def main():
        async with sonde.AsyncClient(daemon.dir) as client:
            steps = 0
            while await is_cancelled_after(client, steps):
                steps += 1
            assert steps > 2

    asyncio.run(main())


def test_an_async_subscription_outlives_a_timeout_and_ends_when_closed(sonde, daemon):
    async def collect(news):
        return [item async for item in news]

    async def main():
        async with sonde.AsyncClient(daemon.dir) as client:
            async with await client.subscribe("lease") as news:
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(news.__anext__(), 0.01)
                allocation = await client.allocate(1)
                assert (await news.__anext__())["lease"] == allocation.lease
                reader = asyncio.create_task(collect(news))
                await asyncio.sleep(0)
            assert await asyncio.wait_for(reader, 10) == []
            news = await client.subscribe_fleet("member")
            daemon.stop()
            with pytest.raises(sonde.Unreachable):
                await collect(news)

    asyncio.run(main())


def test_a_job_is_placed_and_given_its_rails(sonde, daemon):
    client = sonde.Client(daemon.dir)
    wait_for("health", lambda: [host["health"] for host in client.fleet()] == ["healthy"] * 2)
    assert client.place(1, ["n1"])["nodes"] == ["n1"]
    job = client.allocate(owner="job", nodes=client.place(2)["nodes"])
    assert job.rails == ["eth1", "eth2", "eth3", "eth4"] and job.left_out == []
    with pytest.raises(sonde.QueryError, match="holds a lease: n0"):
        client.place(2)
