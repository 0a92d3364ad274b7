# SPDX-License-Identifier: BSD-3-Clause
"""`sonde align` on each way in which profilers get their times, while the wall clock is steered."""

import json
import platform
from fractions import Fraction

import pytest

from lab.programs import sonde
from lab.traces import (EPOCH_NS, MS, S, US, Host, dump, event, load, microseconds, spans, times,
                        write_lines)

START_NS, END_NS = EPOCH_NS + 5 * S, EPOCH_NS + 65 * S
SLEW = (EPOCH_NS + 40 * S, EPOCH_NS + 41 * S, 100)  # 100 us in all
RECENT_CUDA = {"schemaVersion": 1, "baseTimeNanoseconds": 0, "cupti_version": 26}


def by_line(host, start_ns=START_NS, end_ns=END_NS):
    """As PyTorch converts its counter, which runs with the local clock."""
    rate = Fraction(host.wall(end_ns) - host.wall(start_ns), host.local(end_ns) - host.local(start_ns))
    return lambda ns: host.wall(start_ns) + round((host.local(ns) - host.local(start_ns)) * rate)


def by_monotonic_clock(host):
    """As ROCm's kernels: slewed but never stepped, with the offset of the profile's end."""
    return lambda ns: host.wall(ns) + (host.step[1] if ns < host.step[0] <= END_NS else 0)


def profile_event(host):
    return event(host.wall(START_NS), host.wall(END_NS), cat="Trace", name="PyTorch Profiler (0)",
                 pid="Spans")


def records_of(host, machine, first_s=0, last_s=70):
    run = [{"type": "run", "v": 1, "node": host.name, "machine": machine}] if machine else []
    return run + host.records(first_s, last_s)


def align(folder, records, *words):
    return sonde("align", "--journal", write_lines(folder / "journal.jsonl", records), "--per-rank",
                 "-o", folder / "out", *words, folder / "in").stdout


def worst_error(folder, host, truth):
    found = spans(load(folder / f"out/{host.name}.json"))
    return max(abs(start - true) for (start, _), true in zip(found, truth, strict=True))


def try_profile(folder, host, machine, members, category="kernel"):
    """The worst error and the host's summary, for a profile that PyTorch stamped by its line."""
    truth, stamp = range(START_NS, END_NS, 250 * MS), by_line(host)
    events = [event(stamp(ns), cat=category) for ns in truth] + [profile_event(host)]
    dump(folder / f"in/{host.name}.json", {**members, "traceEvents": events})
    reply = json.loads(align(folder, records_of(host, machine), "--json"))
    assert reply["traces"][0]["placed_by"] == "line"
    return worst_error(folder, host, [*truth, START_NS]), reply["hosts"][0]


@pytest.mark.parametrize("steering", [
    {"slew": SLEW}, {"step": (EPOCH_NS + 20_400 * MS, -2 * S)},
    {"step": (EPOCH_NS + 20_400 * MS, 300 * US), "slew": SLEW}])
def test_what_pytorch_never_saw_is_not_undone(tmp_path, steering):
    host = Host("a", 3 * MS, 12, -31, **steering)
    error_ns, summary = try_profile(tmp_path, host, "x86_64", RECENT_CUDA)
    assert error_ns <= 3
    assert summary["ambiguous_events"] == summary["events_in_forward_step"] == 0
    # All that is open is when, within 10 ms, it took the two readings for its line.
    gained_ns = abs(host.step[1]) + 100 * US
    assert 327 <= summary["error_bound_ns"] <= 330 + 2.1 * gained_ns * 10 * MS / (60 * S)


@pytest.mark.parametrize("machine, members, category, is_told", [
    ("x86_64", {"baseTimeNanoseconds": 0}, "cpu_op", True),
    ("x86_64", {"baseTimeNanoseconds": 0}, "kernel", False),
    ("x86_64", {"baseTimeNanoseconds": 0, "roctracer_version": 4.1}, "kernel", False),
    ("x86_64", {"schemaVersion": 1}, "cpu_op", False),
    (None, RECENT_CUDA, "kernel", False)])
def test_the_bound_covers_both_ways_unless_one_is_certain(tmp_path, machine, members, category, is_told):
    host = Host("a", slew=SLEW)
    error_ns, summary = try_profile(tmp_path, host, machine, members, category)
    assert error_ns <= 3
    low_ns, high_ns = (327, 400) if is_told else (60 * US, 101 * US)
    assert low_ns <= summary["error_bound_ns"] <= high_ns
    assert summary["error_bound_ns"] - summary["stamping_doubt_ns"] == 327
    assert ("how much of that the profiler saw" in align(tmp_path, records_of(host, machine))) != is_told


@pytest.mark.parametrize("name", ["sampled_rank-0.json.gz", "rank-34.pt.trace.json.gz"])
def test_real_traces_are_known_for_pytorchs(tmp_path, test_data, name):
    trace = load(test_data / "traces" / name)
    truth = [times(trace, entry) for entry in trace["traceEvents"]]
    ((start_ns, end_ns),) = [times(trace, entry) for entry in trace["traceEvents"]
                             if entry.get("cat") == "Trace"]
    host = Host("a", 734_567, 41, -23, (start_ns + 400 * MS, -2 * MS),
                (start_ns + 50 * MS, start_ns + 150 * MS, 480), origin_ns=start_ns)
    stamp = by_line(host, start_ns, end_ns)
    for entry, (from_ns, to_ns) in zip(trace["traceEvents"], truth):
        entry["ts"] = microseconds(stamp(from_ns) - trace.get("baseTimeNanoseconds", 0))
        if "dur" in entry:
            entry["dur"] = microseconds(stamp(to_ns) - stamp(from_ns))
    dump(tmp_path / "in/a.json", trace)

    align(tmp_path, records_of(host, None, -2, 12))

    aligned = load(tmp_path / "out/a.json")
    for entry, true in zip(aligned["traceEvents"], truth, strict=True):
        assert max(abs(a - b) for a, b in zip(times(aligned, entry), true)) <= 3, entry


def random_host(chance, name):
    slew_from_ns = EPOCH_NS + chance.randrange(S, 66 * S)
    slew = (slew_from_ns, slew_from_ns + int(10 ** chance.uniform(7, 10.5)),
            chance.choice([-1, 1]) * int(10 ** chance.uniform(0, 4)))
    step = (EPOCH_NS + chance.randrange(1, 69) * S + chance.randrange(10 * MS, 990 * MS),
            chance.choice([-1, 0, 0, 1]) * int(10 ** chance.uniform(6.5, 10)))
    return Host(name, chance.randrange(S), chance.randrange(-50, 50), chance.randrange(-50, 50), step,
                slew, doubt_ns=5)


def random_trace(chance, host):
    """A machine, a trace and its events' true times, for some writer."""
    line = by_line(host, START_NS + chance.randrange(MS), END_NS + chance.randrange(5 * MS))
    kineto = {"schemaVersion": 1, "baseTimeNanoseconds": 0}
    machines, members, has_profile, stamps = chance.choice([
        (["x86_64", None], RECENT_CUDA, True, [line]),
        (["aarch64", None], RECENT_CUDA, True, [chance.choice([line, host.wall])]),
        (["x86_64", None], kineto, True, [line, host.wall]),
        (["x86_64", None], kineto, True, [line, by_monotonic_clock(host)]),
        (["x86_64", None], kineto, False, [line]),
        (["x86_64"], {}, False, [chance.choice([by_line(host), host.wall])])])
    truth = [chance.randrange(START_NS + 10 * S, END_NS - 10 * S) for _ in range(30)]
    if not members:
        truth += [START_NS, END_NS]
    events = [event(chance.choice(stamps)(ns), cat="kernel") for ns in truth]
    if has_profile:
        truth += [START_NS, END_NS + 30 * MS]
        events += [profile_event(host), event(host.wall(truth[-1]), name="Record Window End")]
    return chance.choice(machines), {**members, "traceEvents": events}, truth


def test_the_bound_holds_for_every_writer(tmp_path, fresh_chance):
    chance, records, cases = fresh_chance, [], {}
    for number in range(150):
        host = random_host(chance, f"n{number}")
        machine, trace, truth = random_trace(chance, host)
        records += records_of(host, machine, -12, 82)
        dump(tmp_path / f"in/{host.name}.json", trace)
        cases[host.name] = host, truth

    summaries = json.loads(align(tmp_path, records, "--json"))["hosts"]

    assert len(summaries) == len(cases)
    for summary in summaries:
        host, truth = cases[summary["node"]]
        assert worst_error(tmp_path, host, truth) <= summary["error_bound_ns"], (host, summary)


def test_a_step_just_after_the_profile_leaves_a_bound(tmp_path):
    host = Host("a", step=(END_NS + 29 * MS, 2 * S))
    truth = [START_NS + 20 * S, START_NS, END_NS + 30 * MS]
    events = [event(host.wall(truth[0]), cat="kernel"), profile_event(host),
              event(host.wall(truth[-1]), name="Record Window End")]
    dump(tmp_path / "in/a.json", {**RECENT_CUDA, "traceEvents": events})

    (summary,) = json.loads(align(tmp_path, records_of(host, "x86_64", -12, 82), "--json"))["hosts"]

    assert worst_error(tmp_path, host, truth) <= summary["error_bound_ns"]


def test_a_daemon_says_what_machine_it_is_on(fleet):
    daemon = fleet.on_loopback(2)[0]
    assert daemon.wait_records("run")[0]["machine"] == platform.machine()
