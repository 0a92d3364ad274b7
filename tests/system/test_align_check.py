# SPDX-License-Identifier: BSD-3-Clause
"""How `sonde align --check` matches collectives that have no Seq, and when it will not."""

import json

import pytest

from lab.made_job import Job
from lab.programs import sonde
from lab.traces import EPOCH_NS, MS, S, Host, dump, load, spans, write_lines


def job_of(folder, style, sizes=(1, 2, 3, 4), **options):
    job = Job(folder, style=style, **options)
    for size in sizes:
        job.work(5 * MS)
        job.broadcast(MS)
        job.all_reduce(MS, size=size)
    return job


@pytest.mark.parametrize("style", ["nccl", "gloo", "bare"])
def test_by_order(tmp_path, style):
    job = job_of(tmp_path, style)
    job.events[1].reverse()
    check = job.write().check()
    assert [check[key] for key in ("collectives", "matched_by_order", "impossible_before",
                                   "impossible_after", "unmatched")] == [4, 4, 4, 0, []]


@pytest.mark.parametrize("style", ["nccl", "gloo"])
def test_counts_that_disagree(tmp_path, style):
    job = job_of(tmp_path, style, sizes=[7] * 4)
    del job.events[2][1]
    check = job.write().check()
    assert (check["collectives"], check["unnumbered_events"]) == (0, 11)
    assert "has 4 of them, but" in check["unmatched"][0] and "n2.job2.json has 3" in check["unmatched"][0]
    assert check["unmatched"][0] in job.run("align", "--check").stdout


@pytest.mark.parametrize("style", ["nccl", "gloo"])
def test_ranks_that_begin_at_different_collectives(tmp_path, style):
    job = job_of(tmp_path, style, sizes=[1, 2, 1, 2, 1])
    job.events = [job.events[0][2:], job.events[1][:-2], job.events[2][:-2]]
    check = job.write().check()
    assert check["collectives"] == 0 and "number 1 has another size" in check["unmatched"][0]


def test_gloo_may_start_two_in_either_order(tmp_path):
    job = Job(tmp_path, style="gloo")
    for rank in job.ranks:
        for turn, size in enumerate([1, 2][::1 if rank else -1]):
            job.now_ns[rank] = EPOCH_NS + S + turn * MS
            job.add(rank, EPOCH_NS + S + size * 10 * MS, "all_reduce", (), size)
    assert job.write().check()["collectives"] == 2


def test_groups_are_matched_apart(tmp_path):
    job = Job(tmp_path, ranks=4)
    job.all_reduce(MS, members=(0, 1))
    job.work(50 * MS)
    for _ in range(2):
        job.all_reduce(MS, members=(2, 3))
    job.all_reduce(MS)
    check = job.write().check()
    assert (check["collectives"], check["impossible_after"]) == (4, 0)


@pytest.mark.parametrize("style, backend, matched", [
    ("gloo", "cpu:gloo", 0), ("gloo", "cuda:nccl", 4), ("bare", "cuda:nccl", 0)])
def test_events_without_a_group_in_a_job_of_several(tmp_path, style, backend, matched):
    job = job_of(tmp_path, style)
    job.info["pg_config"] = [{"pg_size": 3, "backend_config": "cpu:gloo,cuda:nccl"},
                             {"pg_size": 2, "backend_config": backend}]
    check = job.write().check()
    assert check["collectives"] == matched
    assert matched or "several process groups" in check["unmatched"][0]


def test_each_cycle_of_the_profiler_is_matched_apart(tmp_path):
    job = job_of(tmp_path, "gloo").write(ranks=[1, 2], name="first")
    job.events = [[], [], []]
    job.work(S)
    job.all_reduce(MS)
    check = job.write(name="second").check()
    assert (check["collectives"], check["impossible_after"], check["unmatched"]) == (5, 0, [])


def check_of(folder, traces):
    """For traces that were all taken on one wall clock."""
    first_ns = min(start for trace in traces for start, _ in spans(trace) if start > EPOCH_NS // 2)
    journal = write_lines(folder / "j.jsonl", Host("a", origin_ns=first_ns).records(-20, 40))
    for rank, trace in enumerate(traces):
        trace["distributedInfo"]["rank"] = rank
        dump(folder / f"in/a.{rank}.json", trace)
    done = sonde("align", "--journal", journal, "--check", "--json", folder / "in")
    return json.loads(done.stdout)["check"]


@pytest.mark.parametrize("name, count", [("nccl_data.json.gz", 15), ("rank-34.pt.trace.json.gz", 10)])
def test_a_real_trace_against_its_copy(test_data, tmp_path, name, count):
    check = check_of(tmp_path, [load(test_data / "traces" / name) for _ in range(2)])
    assert (check["matched_by_order"], check["impossible_after"], check["unmatched"]) == (count, 0, [])


def test_real_traces_whose_kernels_are_all_alike(test_data, tmp_path):
    """Each has ten, but they are a random sample, and so not the same ten."""
    check = check_of(tmp_path, [load(test_data / f"traces/sampled_rank-{rank}.json.gz") for rank in (0, 1)])
    assert (check["collectives"], check["unnumbered_events"]) == (0, 20)
    assert "do not say which collective" in check["unmatched"][0]
