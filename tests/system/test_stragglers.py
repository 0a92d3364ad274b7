# SPDX-License-Identifier: BSD-3-Clause
"""`sonde stragglers` on invented jobs. tests/pytorch has real ones."""

import pytest

from lab.made_fabric import MadeFabric
from lab.made_job import Job
from lab.made_journal import START_NS
from lab.traces import MS, S, US


def near(ns):
    return pytest.approx(ns, abs=US)


def rows(reply):
    return [(row["rank"], row["node"], row["times_last"], row["delay_caused_ns"]) for row in reply["ranks"]]


def answer(reply):
    return reply["verdict"], reply["reason"]


def late_job(folder, extra_ns, steps=10, **options):
    job = Job(folder, **options)
    for _ in range(steps):
        job.work(50 * MS, extra_ns)
        job.all_reduce(2 * MS)
    return job


@pytest.mark.parametrize("style", ["seq", "nccl", "gloo", "bare"])
def test_a_late_rank(tmp_path, style):
    """By the wall clocks, rank 2 would be the last."""
    job = late_job(tmp_path, {0: 8 * MS, 1: MS}, style=style).write()
    reply = job.stragglers()
    assert answer(reply) == ("rank", None)
    assert rows(reply) == [(0, "n0", 10, near(70 * MS)), (1, "n1", 0, 0), (2, "n2", 0, 0)]
    assert [(one["last_rank"], one["delay_ns"], one["transfer_ns"], one["verdict"])
            for one in reply["collectives"]] == [(0, near(7 * MS), near(2 * MS), "rank")] * 10
    assert job.run("stragglers").stdout.endswith("A rank: rank 0 on n0 kept the others waiting.\n")


def test_a_fault_does_not_excuse_a_late_rank(tmp_path):
    job = late_job(tmp_path, {1: 8 * MS})
    job.probe("n1", (0, 40))
    assert answer(job.write().stragglers()) == ("rank", None)


@pytest.mark.parametrize("doubt_ms, expected", [(3, ("rank", None)), (5, ("unknown", "clocks"))])
def test_a_verdict_needs_the_clocks_bounds(tmp_path, doubt_ms, expected):
    reply = late_job(tmp_path, {1: 8 * MS}, doubt_ns=doubt_ms * MS).write().stragglers()
    assert answer(reply) == expected
    assert sum(row["times_last"] for row in reply["ranks"]) == (10 if expected[0] == "rank" else 0)


def test_ranks_that_take_turns_are_no_cause(tmp_path, chance):
    job = Job(tmp_path)
    for _ in range(200):
        job.work(50 * MS, {rank: chance.randrange(2 * MS) for rank in job.ranks})
        job.all_reduce(2 * MS + chance.randrange(MS))
    reply = job.write().stragglers()
    assert answer(reply) == ("unknown", "several_late") and reply["explanation"].endswith("by turns")


def test_a_job_that_nothing_holds_up(tmp_path):
    reply = late_job(tmp_path, {1: 50 * US}).write().stragglers()
    assert answer(reply) == ("unknown", "no_delay") and rows(reply)[0] == (1, "n1", 10, near(500 * US))


def test_two_ranks_that_are_late_together(tmp_path):
    reply = late_job(tmp_path, {1: 8 * MS, 2: 8 * MS + 50 * US}).write().stragglers()
    assert answer(reply) == ("unknown", "several_late")
    assert reply["explanation"].endswith("by turns, above all rank 2 on n2, rank 1 on n1")


def test_neither_of_two_late_ranks_among_many_is_blamed_alone(tmp_path):
    job = Job(tmp_path, ranks=8)
    for step in range(10):
        job.work(50 * MS, {3 + step % 2: (8 + step % 2) * MS})
        job.all_reduce(2 * MS)
    reply = job.write().stragglers()
    assert answer(reply) == ("unknown", "several_late")
    assert reply["explanation"].endswith("by turns, above all rank 4 on n4, rank 3 on n3")


def test_lateness_passes_through_a_broadcast(tmp_path):
    job = Job(tmp_path)
    for _ in range(10):
        job.work(50 * MS, {2: 8 * MS})
        job.broadcast(MS)
        job.work(5 * MS)
        job.all_reduce(2 * MS)
    reply = job.write().stragglers()
    assert answer(reply) == ("rank", None) and rows(reply)[0] == (2, "n2", 10, near(80 * MS))
    assert reply["ranks"][0]["delay_inherited_ns"] == near(0)


def test_a_rank_that_waited_in_another_group_is_not_blamed(tmp_path):
    job = Job(tmp_path, ranks=4)
    for _ in range(10):
        job.work(50 * MS, {1: 8 * MS})
        for members in [(0, 1), (2, 3), (0, 2), (1, 3)]:
            job.all_reduce(MS, members=members)
    reply = job.write().stragglers()
    assert answer(reply) == ("rank", None) and reply["ranks"][0]["rank"] == 1
    assert {one["last_rank"] for one in reply["collectives"] if one["verdict"] == "rank"} == {1}
    (waiter,) = [row for row in reply["ranks"] if row["rank"] == 0]
    assert waiter["delay_inherited_ns"] == waiter["delay_caused_ns"] == near(80 * MS)


def slowed_job(folder, lossy, during_s=(16, 24), size=1000, **options):
    """From 16 s to 24 s, transfers are slow, and slower for rank 2."""
    job = Job(folder, **options)
    while job.now_ns[0] < job.hosts[0].origin_ns + 38 * S:
        job.work(500 * MS)
        slow = 16.2 * S < job.now_ns[0] - job.hosts[0].origin_ns < 23.8 * S
        job.all_reduce(60 * MS if slow else 2 * MS, {2: 20 * MS * slow}, size=size)
    job.probe(lossy, during_s)
    return job.write()


@pytest.mark.parametrize("options", [{}, {"style": "gloo", "size": None}, {"during_s": (0, 40)}])
def test_a_fault_on_the_hosts_paths(tmp_path, options):
    job = slowed_job(tmp_path, "n2", **options)
    reply = job.stragglers()
    assert answer(reply) == ("network", None)
    (fault,) = reply["faults"]
    assert (fault["kind"], fault["node"]) == ("lossy", "n2")
    for one in reply["collectives"]:
        slow = one["transfer_ns"] > 10 * MS
        assert (one["verdict"], one["faults"]) == (("network", [fault["id"]]) if slow else (None, []))
    assert reply["lost_to_ranks_ns"] == 0
    assert "lossy: n2 udp:eth0" in job.run("stragglers").stdout


@pytest.mark.parametrize("options", [
    {"lossy": None}, {"lossy": "n3"}, {"lossy": "n2", "during_s": (28, 36)},
    {"lossy": "n2", "hosts": [2, 2, 2]}], ids=["none", "other host", "other time", "one host"])
def test_slow_transfers_without_such_a_fault(tmp_path, options):
    reply = slowed_job(tmp_path, **options).stragglers()
    assert answer(reply) == ("unknown", "no_fault") and reply["lost_to_network_ns"] == 0


def test_slow_transfers_between_two_showings_of_a_fault(tmp_path):
    job = slowed_job(tmp_path, "n2", during_s=(0, 8))
    early, job.records = job.records, []
    job.probe("n2", (32, 40))
    job.records = [max(pair, key=lambda record: -record["completed"]) for pair in zip(early, job.records)]
    reply = job.write().stragglers()
    assert [fault["count"] for fault in reply["faults"]] == [2]
    assert answer(reply) == ("unknown", "no_fault")


UPLINK, SPINE, LEAF = (("spine", 0, 2), ("leaf", 0, 1)), ("spine", 0, 2), ("leaf", 0, 1)


@pytest.mark.parametrize("place, hosts, scope", [
    (UPLINK, [0, 1, 3], "link"), (UPLINK, [3, 4, 5], None), (UPLINK, [0, 6, 9], None),
    (SPINE, [0, 6, 9], "switch"), (SPINE, [6, 7, 8], None),
    (LEAF, [3, 4, 5], "switch"), (LEAF, [0, 6, 9], None)])
def test_a_fault_of_the_fabric_counts_where_the_jobs_traffic_may_go(tmp_path, place, hosts, scope):
    """Hosts 3 to 5 are on leaf 1."""
    job = slowed_job(tmp_path, None, hosts=hosts, origin_ns=START_NS)
    job.probe_fabric(MadeFabric(leaves=4, spines=4, hosts_per_leaf=3, peers=8), {place: 0.03})
    reply = job.write().stragglers()
    assert [fault["scope"] for fault in reply["faults"]] == ([scope] if scope else [])
    assert answer(reply) == (("network", None) if scope else ("unknown", "no_fault"))


def test_edge_records_without_a_date_and_none_at_all(tmp_path):
    job = slowed_job(tmp_path, "n2")
    for record in job.records:
        del record["logged_ns"]
    assert answer(job.write().stragglers()) == ("network", None)
    job.records = []
    assert "no edge records" in job.write().stragglers()["notes"][0]


@pytest.mark.parametrize("work_ms, lossy, verdict", [
    (10, "n2", "network"), (10, None, "unknown"), (900, "n2", "unknown")])
def test_a_link_that_is_slow_throughout(tmp_path, work_ms, lossy, verdict):
    """Rank 2 leaves each collective late, and so enters the next one late."""
    job = Job(tmp_path, style="gloo")
    for _ in range(20):
        job.work(work_ms * MS)
        job.all_reduce(200 * MS, {2: 150 * MS})
    job.probe(lossy, (0, 40))
    reply = job.write().stragglers()
    assert reply["verdict"] == verdict and reply["lost_to_ranks_ns"] == 0
    assert all(row["delay_inherited_ns"] == near(row["delay_caused_ns"]) for row in reply["ranks"])


def test_a_rank_without_a_trace_may_be_the_late_one(tmp_path):
    reply = late_job(tmp_path, {1: 8 * MS, 2: 30 * MS}).write(ranks=[0, 1]).stragglers()
    assert answer(reply) == ("unknown", "missing_ranks") and reply["missing_ranks"] == 1


def test_traces_of_different_steps_blame_nobody(tmp_path):
    job = late_job(tmp_path, {})
    job.events = [job.events[0][1:], job.events[1][:-1], job.events[2][:-1]]
    reply = job.write().stragglers()
    assert answer(reply) == ("unknown", "impossible")
    assert not any(row["times_last"] for row in reply["ranks"])


def test_nothing_to_match(tmp_path):
    job = late_job(tmp_path, {1: 8 * MS})
    job.events[0].pop()
    reply = job.write().stragglers()
    assert answer(reply) == ("unknown", "unmatched") and reply["collectives"] == []
    assert "has 9 of them" in job.run("stragglers").stdout


def test_names_cannot_drive_the_terminal(tmp_path):
    job = late_job(tmp_path, {1: 8 * MS}).write()
    for path in (tmp_path / "traces").iterdir():
        path.write_bytes(path.read_bytes().replace(b'"all_reduce"', b'"all_reduce\x1b[2J\xff"'))
    assert "\x1b" not in job.run("stragglers").stdout
    assert answer(job.stragglers()) == ("rank", None)
