# SPDX-License-Identifier: BSD-3-Clause
"""`sonde align` against clocks whose truth is known."""

import importlib
import json
import time
from multiprocessing import Pipe, Process

import pytest

from lab.daemon import Clock
from lab.programs import BUILD, ROOT, sonde
from lab.traces import (EPOCH_NS, MS, S, US, Host, dump, event, load, microseconds, spans, times,
                        write_lines)


def align(folder, records, *words, status=0):
    journal = write_lines(folder / "journal.jsonl", records)
    return sonde("align", "--journal", journal, "-o", folder / "out.json", "--json", *words,
                 status=status)


def trace_of(folder, host, true_spans):
    events = [event(host.wall(start), host.wall(end)) for start, end in true_spans]
    return dump(folder / f"{host.name}.json", {"traceEvents": events})


def seconds(*values):
    return [(EPOCH_NS + int(value * S), EPOCH_NS + int(value * S) + MS) for value in values]


def worst_error(found, truth):
    return max(abs(a - b) for pair in zip(found, truth, strict=True) for a, b in zip(*pair))


@pytest.mark.parametrize("name, step_ns", [
    ("sampled_rank-0.json.gz", -20 * MS), ("sampled_rank-1.json.gz", 50 * MS),
    ("rank-34.pt.trace.json.gz", -3 * MS), ("nccl_data.json.gz", -2 * MS)])
def test_real_traces_come_back_to_2_ns(tmp_path, test_data, name, step_ns):
    """Stamped by the wall clock itself, as PyTorch did on Arm."""
    trace = load(test_data / "traces" / name)
    truth = [times(trace, entry) for entry in trace["traceEvents"]]
    first_ns = min(truth)[0]
    step_at_ns = sorted(truth)[len(truth) // 2][0]
    host = Host("gpu1", 734_567, 41, -23, (step_at_ns, step_ns),
                (first_ns + 50 * MS, first_ns + 150 * MS, 480), origin_ns=first_ns)
    for entry, (start_ns, end_ns) in zip(trace["traceEvents"], truth):
        entry["ts"] = microseconds(host.wall(start_ns) - trace.get("baseTimeNanoseconds", 0))
        if "dur" in entry:
            entry["dur"] = microseconds(max(host.wall(end_ns) - host.wall(start_ns), 0))

    run = {"type": "run", "v": 1, "node": "gpu1", "machine": "aarch64"}
    reply = align(tmp_path, [run, *host.records()], "--per-rank", dump(tmp_path / "gpu1.json", trace))

    aligned = load(tmp_path / "out.json/gpu1.json")
    margin_ns = 10 * MS + max(-step_ns, 0)
    in_step = 0
    for before, after, true in zip(trace["traceEvents"], aligned["traceEvents"], truth, strict=True):
        if any(abs(ns - step_at_ns) <= margin_ns for ns in true):
            in_step += 1
        else:
            assert worst_error([times(aligned, after)], [true]) <= 2, after
        assert {**before, "ts": 0, "dur": 0} == {**after, "ts": 0, "dur": 0}
    summary = json.loads(reply.stdout)["hosts"][0]
    assert 0 < summary["ambiguous_events"] + summary["events_in_forward_step"] <= in_step
    assert in_step < len(truth) / 2
    assert all(aligned[key] == trace[key] for key in trace.keys() - {"traceEvents",
                                                                     "baseTimeNanoseconds"})


@pytest.mark.parametrize("step_ns", [-1500 * MS, -4 * MS, 4 * MS, 60 * S])
def test_order_holds_through_a_step_and_only_counted_events_are_off(tmp_path, chance, step_ns):
    host = Host("a", -400 * US, -30, 17, (EPOCH_NS + 5_400 * MS, step_ns))
    truth = [host.step[0] + int(chance.uniform(-1, 1) ** 5 * 5 * S) for _ in range(3000)]
    truth.sort(key=host.wall)

    done = align(tmp_path, host.records(), trace_of(tmp_path, host, zip(truth, truth)))

    found = [start for start, _ in spans(load(tmp_path / "out.json"))]
    assert found == sorted(found)
    off = sum(abs(a - b) > 2 for a, b in zip(found, truth))
    counted = json.loads(done.stdout)["hosts"][0][
        "ambiguous_events" if step_ns < 0 else "events_in_forward_step"]
    assert 0 < off <= counted <= off + 5
    assert f"{counted} events" in done.stderr


def test_an_old_step_casts_no_doubt(tmp_path):
    host = Host("a", 3600 * S, step=(EPOCH_NS + 500 * MS, -3600 * S))
    done = align(tmp_path, host.records(), trace_of(tmp_path, host, seconds(2, 9)))
    assert spans(load(tmp_path / "out.json")) == seconds(2, 9)
    assert done.stderr == ""


def test_summary_gives_correction_and_bound(tmp_path):
    host = Host("a", 250 * US, wall_ppm=10)
    trace = trace_of(tmp_path, host, seconds(1, 9))
    reply = json.loads(align(tmp_path, host.records(), trace).stdout)
    (summary,) = load(tmp_path / "out.json")["sonde"]["hosts"]
    assert reply["hosts"] == [summary]
    assert (summary["correction_start_ns"], summary["correction_end_ns"]) == (-260_000, -340_010)
    assert summary["error_bound_ns"] == 300 + 25 + 2  # the records', a second's wander, rounding
    table = sonde("align", "--journal", tmp_path, "--check", trace).stdout
    assert "-260 us" in table and "327 ns" in table and "GPU" in table


def test_a_quick_restart_is_a_gap(tmp_path):
    """The wall clock turns by 200 us while no daemon watches it."""
    host = Host("a", slew=(EPOCH_NS + 4400 * MS, EPOCH_NS + 4600 * MS, 1000))
    ticks = [EPOCH_NS + second * S for second in range(10)]
    records = [host.clock_record(ns) for ns in ticks]
    for run in (ticks[:5], ticks[5:]):
        records += [host.wall_record(run[0]), *(host.wall_record(ns, doubt_ns=90) for ns in run[1:])]

    assert "gap" in align(tmp_path, records, trace_of(tmp_path, host, seconds(4.4)), status=2).stderr
    for truth in (seconds(0.5, 3.9), seconds(5.1, 8)):
        align(tmp_path, records, trace_of(tmp_path, host, truth))
        assert spans(load(tmp_path / "out.json")) == truth


def test_another_tools_records(tmp_path):
    """No ids, no cluster time, no bounds, out of order, and none for the reference itself."""
    host = Host("a", 9 * MS, 5, -40)
    records = [{key: value for key, value in record.items()
                if key not in ("cluster_ns", "offset_lo_ns", "offset_hi_ns", "drift_ppb")}
               for record in host.records()]
    records += [{"type": "wall", "v": 1, "node": "ref", "t_ns": second * S,
                 "wall_ns": EPOCH_NS + second * S} for second in range(-2, 12)]
    traces = [trace_of(tmp_path, each, seconds(1, 7)) for each in (host, Host("ref"))]

    reply = json.loads(align(tmp_path, records[::-1], *traces).stdout)

    on_reference = [(start - EPOCH_NS, end - EPOCH_NS) for start, end in seconds(1, 7)]
    assert worst_error(spans(load(tmp_path / "out.json")), 2 * on_reference) <= 2
    assert reply["hosts"][0]["error_bound_ns"] is None


def test_two_boots(tmp_path):
    host = Host("a", 70 * US, local_ppm=9)
    later = [{**record, "t_ns": record["t_ns"] - 20 * S}
             for record in host.records(20, 30, boot_id="1" * 16)]
    records = host.records(0, 10, boot_id="2" * 16) + later
    for truth in seconds(3, 4), seconds(23, 24):
        align(tmp_path, records, trace_of(tmp_path, host, truth))
        assert worst_error(spans(load(tmp_path / "out.json")), truth) <= 2
    assert "gap" in align(tmp_path, records, trace_of(tmp_path, host, seconds(3, 24)), status=2).stderr


@pytest.mark.parametrize("span, message", [
    ((5, 45), "runs from 2025-06-15T15:06:45.000000000Z to 2025-06-15T15:07:25.001000000Z on the wall "
              "clock of a, but the journal has a gap from 2025-06-15T15:06:50"),
    ((-1, 5), "but the journal runs from 2025-06-15T15:06:40.000001234Z to 2025-06-15T15:07:30"),
    ((70, 71), "but the journal runs from")])
def test_uncovered_times_need_leave(tmp_path, span, message):
    host = Host("a")
    records = host.records(0, 10) + host.records(40, 50)
    trace = trace_of(tmp_path, host, seconds(*span))
    assert message in align(tmp_path, records, trace, status=2).stderr
    assert not (tmp_path / "out.json").exists()

    done = align(tmp_path, records, trace, "--allow-outside")
    assert message in done.stderr
    assert json.loads(done.stdout)["hosts"][0]["error_bound_ns"] is None
    assert spans(load(tmp_path / "out.json")) == seconds(*span)


def test_timescales(tmp_path):
    old, new = "a" * 16, "b" * 16
    a, b = Host("a"), Host("b")
    join = {"type": "timescale", "v": 1, "timescale_id": new, "reference": "b", "origin_local_ns": 0,
            "origin_cluster_ns": 0, "parent_id": old, "join_doubt_ns": 5000}
    apart = a.records(timescale_id=old) + b.records(timescale_id=new)
    traces = [trace_of(tmp_path, host, seconds(1, 9)) for host in (a, b)]

    def bounds(*arguments):
        return [host["error_bound_ns"] for host in json.loads(align(tmp_path, *arguments).stdout)["hosts"]]

    assert "does not join" in align(tmp_path, apart, *traces, status=2).stderr
    assert bounds(apart + [join], *traces) == [5327, 5327]
    assert bounds(apart + [join], traces[0]) == [327]

    after = [{**record, "cluster_ns": record.get("cluster_ns", 0) + 900}
             for record in a.records(6, 12, timescale_id=new)]
    assert bounds(a.records(0, 5, timescale_id=old) + after, traces[0]) == [327 + 900 + 2 * 325]


def test_the_join_doubt_is_that_of_the_two_furthest_timescales(tmp_path, fresh_chance):
    """Joins of a random tree come in any order and either way round."""
    chance = fresh_chance
    for _ in range(20):
        joins, ways = [], {1: set()}  # each way holds the joins up to timescale 1, with their doubts
        for new in range(2, 30):
            old, doubt_ns = chance.randrange(max(1, new - 5), new), chance.randrange(1, 10**6)
            ways[new] = ways[old] | {(new, doubt_ns)}
            ids = [f"{number:016x}" for number in chance.sample([old, new], 2)]
            joins += 2 * [{"type": "timescale", "timescale_id": ids[0], "parent_id": ids[1],
                           "join_doubt_ns": doubt_ns, "reference": "a", "origin_local_ns": 0,
                           "origin_cluster_ns": 0}]
        chance.shuffle(joins)
        hosts = {number: Host(f"n{number}") for number in chance.sample(sorted(ways), 6)}
        records = [record for number, host in hosts.items()
                   for record in host.records(0, 2, timescale_id=f"{number:016x}")]
        traces = [trace_of(tmp_path, host, seconds(1)) for host in hosts.values()]
        assert json.loads(align(tmp_path, joins + records, *traces).stdout)["join_doubt_ns"] == max(
            sum(doubt_ns for _, doubt_ns in ways[a] ^ ways[b]) for a in hosts for b in hosts)


def test_check_counts_collectives(tmp_path):
    hosts = [Host("a"), Host("b", 400 * US), Host("c", 10 * US)]

    def kernel(host, start_ns, name, cat="kernel", **args):
        start_ns += EPOCH_NS + S
        return event(host.wall(start_ns), host.wall(start_ns + 30 * US), cat=cat,
                     args={"Collective name": name, "Process Group Name": "0", **args})

    for rank, host in enumerate(hosts):
        events = [kernel(host, number * MS, "allreduce", Seq=number) for number in range(5)]
        events += [kernel(host, 9 * MS + rank * MS, "_allgather_base", Seq=9),
                   kernel(host, rank * 100 * MS, "allreduce", cat="cpu_op", Seq=9),
                   kernel(host, rank * MS, "broadcast", Seq=6), kernel(host, rank * MS, "send", Seq=7),
                   kernel(host, 0, "allreduce")]
        dump(tmp_path / f"traces/{host.name}.json", {"traceEvents": events})

    records = [record for host in hosts for record in host.records()]
    assert json.loads(align(tmp_path, records, "--check", tmp_path / "traces").stdout)["check"] == {
        "collectives": 7, "matched_by_order": 1, "impossible_before": 7, "impossible_after": 1,
        "unnumbered_events": 0, "unmatched": [],
        "worst_before_ns": 1980 * US, "worst_after_ns": 1970 * US}


def test_check_keeps_the_jobs_of_one_folder_apart(tmp_path):
    hosts = [Host("a"), Host("b", 400 * US)]
    args = {"Collective name": "allreduce", "Process Group Name": "0", "Seq": 1}
    for rank, host in enumerate(hosts):
        for job, start_ns in enumerate([EPOCH_NS + S, EPOCH_NS + 9 * S][::1 - 2 * rank]):
            kernel = event(host.wall(start_ns), host.wall(start_ns + 30 * US), cat="kernel", args=args)
            dump(tmp_path / f"traces/{host.name}.{job}.json",
                 {"traceEvents": [kernel], "distributedInfo": {"rank": rank}})

    records = [record for host in hosts for record in host.records()]
    check = json.loads(align(tmp_path, records, "--check", tmp_path / "traces").stdout)["check"]
    assert (check["collectives"], check["impossible_before"], check["impossible_after"]) == (2, 2, 0)


def raw_now():
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


def wall_now(clock):
    """The wall clock as a daemon with this clock falsifies it."""
    while True:
        raw_ns, wall_ns = raw_now(), time.time_ns()
        if raw_now() - raw_ns < 20 * US:  # else the drift since raw_ns would count
            return wall_ns + round(clock.local_ns(raw_ns) - raw_ns)


def pass_messages(inbox, outbox, clock, path, starts):
    """Passes a token round the ring, and traces it."""
    stamps = []
    for lap in range(300):
        for action in ("send", "receive") if starts else ("receive", "send"):
            if action == "receive":
                inbox.recv()
            stamps.append((action, lap, wall_now(clock)))
            if action == "send":
                outbox.send(lap)
        time.sleep(0.003)
    dump(path, {"traceEvents": [
        event(wall_ns, name=action, args={"lap": lap, "node": path.stem})
        for action, lap, wall_ns in stamps]})


def arrivals_before_sending(traces, names):
    at = {(entry["args"]["node"], entry["name"], entry["args"]["lap"]): times(trace, entry)[0]
          for trace in traces for entry in trace["traceEvents"] if entry["ph"] == "i"}
    return sum(at[receiver, "receive", lap] < at[sender, "send", lap]
               for sender, receiver in zip(names, names[1:] + names[:1]) for lap in range(300))


def test_messages_between_real_daemons_hosts_arrive_after_they_are_sent(fleet, tmp_path):
    daemons = fleet.on_loopback(3, "--window", "500ms", "--cadence", "4ms", start=False)
    for daemon, clock in zip(daemons, [Clock(0, 0), Clock(-3 * S, 45.5), Clock(2 * S, -38.25)]):
        daemon.clock = clock
        daemon.start()
    for daemon in daemons:
        daemon.wait_records("clock", status="ok")

    pipes = [Pipe(duplex=False) for _ in daemons]
    paths = [tmp_path / f"{daemon.name}.json" for daemon in daemons]
    ranks = [Process(target=pass_messages, daemon=True,
                     args=(pipes[i - 1][0], pipes[i][1], daemon.clock, paths[i], i == 0))
             for i, daemon in enumerate(daemons)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(60)
    daemons[1].sonde("journal", "-o", tmp_path / "journal.jsonl")
    reply = sonde("align", "--journal", tmp_path, "-o", tmp_path / "merged.json.gz", "--json", tmp_path)

    names = [daemon.name for daemon in daemons]
    assert arrivals_before_sending(map(load, paths), names) >= 300
    assert arrivals_before_sending([load(tmp_path / "merged.json.gz")], names) == 0
    assert all(0 < host["error_bound_ns"] < MS for host in json.loads(reply.stdout)["hosts"])


def test_a_profiled_run_needs_nothing_but_its_folder(fleet, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "lib/client/python")
    monkeypatch.setenv("SONDE_LIBRARY", str(BUILD / "libsonde.so"))
    package = importlib.import_module("sonde")
    reference, daemon = fleet.on_loopback(2, "--window", "1s", start=False)
    daemon.clock = Clock()  # the package reads the true wall clock
    reference.start()
    daemon.start().connect().close()
    with package.Client(daemon.dir) as client, package.profiled(tmp_path, client=client, rank=1):
        before_ns, wall_ns, after_ns = raw_now(), time.time_ns(), raw_now()
        dump(tmp_path / "container_7.pt.trace.json",
             {"traceEvents": [event(wall_ns)], "distributedInfo": {"rank": 1}})

    sonde("align", "--journal", tmp_path, "-o", tmp_path / "merged.json", tmp_path)

    merged = load(tmp_path / "merged.json")
    (host,), ((cluster_ns, _),) = merged["sonde"]["hosts"], spans(merged)
    timescale = daemon.records("timescale")[0]
    assert host["node"] == "n1"
    assert '"max_wander"' in (tmp_path / "n1.rank1.journal.jsonl").read_text()
    assert (fleet.cluster_ns(timescale, before_ns) - host["error_bound_ns"] <= cluster_ns
            <= fleet.cluster_ns(timescale, after_ns) + host["error_bound_ns"])


@pytest.mark.parametrize("step_s, shown_unseen_s, later_boot", [
    (39.9, 39.5, {}), (10.1, 10.5, {}), (39.9, 39.5, {"boot_id": "1" * 16})])
def test_a_step_back_within_a_gap_widens_it(tmp_path, step_s, shown_unseen_s, later_boot):
    """Just inside the gap, the wall clock showed what it also showed while it was watched."""
    host = Host("a", step=(EPOCH_NS + int(step_s * S), -2 * S))
    records = host.records(0, 10) + host.records(40, 50, **later_boot)
    trace = trace_of(tmp_path, host, seconds(shown_unseen_s))
    assert "has a gap" in align(tmp_path, records, trace, status=2).stderr
    for truth in seconds(1, 7.9), seconds(42.1, 49):
        align(tmp_path, records, trace_of(tmp_path, host, truth))
        assert spans(load(tmp_path / "out.json")) == truth


def test_too_many_timescales_are_refused(tmp_path):
    host = Host("a")
    joins = [{"type": "timescale", "timescale_id": f"{i + 1:016x}", "parent_id": f"{i:016x}",
              "reference": "a", "origin_local_ns": 0, "origin_cluster_ns": 0} for i in range(1, 10002)]
    done = align(tmp_path, host.records() + joins, trace_of(tmp_path, host, seconds(1)), status=2)
    assert "10000 changes of timescale" in done.stderr


def test_an_event_is_within_its_bound_or_is_said_not_to_be(tmp_path, fresh_chance):
    """Each host steps once and loses a stretch of its records, perhaps to a reboot."""
    chance, records, truths = fresh_chance, [], {}
    for number in range(400):
        lost_from, lost_until = sorted(chance.sample(range(2, 14), 2))
        step_ns = int(chance.choice([-1, -1, 1]) * 10 ** chance.uniform(7, 10.3))
        host = Host(f"n{number}", chance.randrange(S), chance.randrange(-50, 50), chance.randrange(-50, 50),
                    (EPOCH_NS + chance.randrange(16) * S + chance.randrange(10 * MS, 990 * MS), step_ns))
        for span, boot in ((0, lost_from), 1), ((lost_until, 16), chance.choice([1, 2])):
            run = host.records(*span, boot_id=f"{boot:016x}")
            for record in [record for record in run if record["type"] == "wall"][1:]:
                record["doubt_ns"] = 50
            records += [{**record, "t_ns": record["t_ns"] - boot * 100 * S} for record in run]
        truths[host.name] = host.step[0] + chance.randrange(-3 * S, 3 * S)
        truths[host.name] = min(max(truths[host.name], EPOCH_NS + MS), EPOCH_NS + 16 * S - MS)
        dump(tmp_path / f"in/{host.name}.json", [event(host.wall(truths[host.name]))])

    reply = json.loads(align(tmp_path, records, "--per-rank", "--allow-outside", tmp_path / "in").stdout)

    vouched = [host for host in reply["hosts"] if host["error_bound_ns"] is not None
               and host["ambiguous_events"] + host["events_in_forward_step"] == 0]
    assert len(vouched) > 100
    for host in vouched:
        ((found_ns, _),) = spans(load(tmp_path / f"out.json/{host['node']}.json"))
        assert abs(found_ns - truths[host["node"]]) <= host["error_bound_ns"], host


@pytest.mark.parametrize("damage", [{"machine": 7}, {"node": ["a"]}])
def test_a_damaged_run_record_does_not_hide_its_wander(tmp_path, damage):
    host = Host("a")
    trace = trace_of(tmp_path, host, seconds(5))

    def bound_ns(*runs):
        records = [*runs, *host.records()]
        return json.loads(align(tmp_path, records, trace).stdout)["hosts"][0]["error_bound_ns"]

    run = {"type": "run", "v": 1, "node": "a", "settings": {"max_wander": 100_000}}
    assert bound_ns(run | damage) == bound_ns(run) > bound_ns()
