# SPDX-License-Identifier: BSD-3-Clause
"""`sonde align`: reading traces, finding their nodes, and writing the output."""

import gzip
import json
import os
import resource
import shutil

import pytest

from lab.programs import sonde
from lab.traces import EPOCH_NS, S, US, Host, dump, event, load, spans, write_lines

HOSTS = [Host("gpu1", 100 * US), Host("gpu2", 200 * US), Host("gpu10.example.org", 300 * US)]
START_NS = EPOCH_NS + S


@pytest.fixture(name="align")
def align_in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "journal.jsonl", [record for host in HOSTS for record in host.records()])

    def align(*words, output="out.json", **options):
        return sonde("align", "--journal", "journal.jsonl", "-o", output, "--json", *words, **options)

    return align


def small(path, **members):
    return dump(path, {"traceEvents": [event(START_NS, START_NS + US)], **members})


def nodes(done):
    return [trace["node"] for trace in json.loads(done.stdout)["traces"]]


def test_only_times_change(align, tmp_path):
    odd = (b'{ "name":"a\xff\x01\x00\\"\\\\", "args" : {"ts": 5, "x": [1e-7, NaN, -inf, '
           b'123456789012345678901234567890]},\n\t"ts":%s , "dur": 1.50,"pid":"p"}')
    (tmp_path / "gpu1.json").write_bytes(
        b'\xef\xbb\xbf{"a": 1.10,\r\n"traceEvents": [' + odd % b'"1e6"' + b',{},],'
        b'"baseTimeNanoseconds": %d, "z": {"traceEvents": 0}}\r\n' % EPOCH_NS)
    align("--per-rank", "gpu1.json", output="out")
    written = (tmp_path / "out/gpu1.json").read_bytes()
    assert written.startswith(b'{"a": 1.10,\n"traceEvents": [' + odd % b"60999900.000"
                              + b',{}\n], "z": {"traceEvents": 0},')
    assert b'"baseTimeNanoseconds": %d,' % (EPOCH_NS - 60 * S) in written


def test_an_event_of_the_profiler_may_lack_its_name(align, tmp_path):
    dump(tmp_path / "gpu1.json", {"baseTimeNanoseconds": START_NS, "traceEvents": [
        {"ts": 1, "name": "longer than the name of a profile"}, {"ts": 2, "cat": "Trace"}]})
    assert nodes(align("gpu1.json")) == ["gpu1"]


def test_events_that_end_together_still_do(align, tmp_path):
    (tmp_path / "gpu1.json").write_text(
        '{"baseTimeNanoseconds": %d, "traceEvents": [{"ph": "X", "ts": 1.0004, "dur": 2.0004},'
        '{"ph": "X", "ts": 1.9996, "dur": 1.0012}, {"ph": "X", "ts": 2, "dur": -1}]}' % START_NS)
    align("gpu1.json")
    merged = load("out.json")
    assert spans(merged)[0][1] == spans(merged)[1][1] == START_NS + 3001 - 100 * US
    assert merged["traceEvents"][2]["dur"] == -1


def test_nothing_collides_in_a_merged_trace(align, tmp_path):
    ids = [7, 0, 2**63, "0x1f", "name"]
    events = [event(START_NS, START_NS + US, pid=0, tid=7), event(START_NS, pid="Spans", tid="all"),
              *(event(START_NS, ph=ph, id=each, pid=0, tid=8) for each in ids for ph in "sf"),
              event(START_NS, bind_id="0x1f", id2={"global": 3}, pid=0, tid=7),
              {"ph": "i", "ts": START_NS // US},
              {"ph": "M", "name": "process_name", "pid": 0, "ts": 0, "args": {"name": "python"}},
              {"ph": "M", "name": "thread_name", "pid": 0, "tid": 7, "args": {"name": "stream"}}, {}]
    for rank, host in enumerate(["gpu2", "gpu1"]):
        dump(tmp_path / f"in/{host}_77.pt.trace.json.gz",
             {"traceEvents": events, "distributedInfo": {"rank": rank}})
    align("in", "in/gpu1_77.pt.trace.json.gz", output="out.json.gz")

    merged = load("out.json.gz")
    plain = [entry for entry in merged["traceEvents"] if entry["ph"] != "M"]
    first, second = plain[:14], plain[14:]
    assert len(second) == 14
    for key, count in ("pid", 2), ("tid", 3), ("id", 5), ("bind_id", 1), ("id2", 1):
        values = [{str(entry[key]) for entry in part if key in entry} for part in (first, second)]
        assert len(values[0]) == len(values[1]) == count and values[0].isdisjoint(values[1]), key
    assert [entry["id"] for entry in second[2:12:2]] == [entry["id"] for entry in second[3:12:2]]

    names = {(entry["pid"], entry["name"] == "thread_name" and entry["tid"]): entry["args"]["name"]
             for entry in merged["traceEvents"] if entry["ph"] == "M"}
    assert [(names[entry["pid"], False], names[entry["pid"], entry["tid"]])
            for entry in first[:1] + second[:3]] == [
        ("gpu2 rank 0: python (pid 0)", "stream"), ("gpu1 rank 1: python (pid 0)", "stream"),
        ("gpu1 rank 1: Spans", "all"), ("gpu1 rank 1: python (pid 0)", "8")]
    assert merged["sonde_inputs"] == [{"distributedInfo": {"rank": rank}} for rank in (0, 1)]


def test_bare_array_need_not_be_closed(align, tmp_path):
    (tmp_path / "gpu1.json").write_text(f'[{{"ph": "i", "ts": {START_NS // US}}},\n')
    assert "no closing" in align("gpu1.json").stderr
    assert spans(load("out.json")) == [(START_NS - 100 * US,) * 2]


def test_items_across_every_buffer_boundary(align, tmp_path):
    body = json.dumps({"n": 12345, "t": True, "traceEvents": [
        {"ph": "i", "ts": START_NS // US, "args": {"a": [False, 1.5e10, 'q"\\']}}], "m": -1.25})
    for cut in range(len(body)):
        (tmp_path / f"gpu1_{cut}.json").write_text(" " * (128 * 1024 - cut) + body)
    dump(tmp_path / "gpu1_long.json", [event(START_NS, name="x" * 3_000_000)])
    align(".")
    merged = load("out.json")
    assert spans(merged) == [(START_NS - 100 * US,) * 2] * (len(body) + 1)
    assert merged["sonde_inputs"] == [{"n": 12345, "t": True, "m": -1.25}] * len(body) + [{}]


@pytest.mark.parametrize("data, message", [
    (b"", "byte 0: the trace is truncated"),
    (b'{"traceEvents": [{"name": "cut', "byte 30: the trace is truncated"),
    (b'{"traceEvents": [{}]', "byte 20: the trace is truncated"),
    (b'{"traceEvents": [{"a": 1 "b": 2}]}', "byte 25: expected ',' or '}'"),
    (b'{"traceEvents": [{"args": {"a": [1,]}}]}', "byte 35: expected a value"),
    (b'{"traceEvents": [{"ts": "soon"}]}', "byte 24: expected a time"),
    (b'{"traceEvents": [{"ts": 1e30}]}', "byte 24: expected a time"),
    (b'{"traceEvents": [{"tid": [1]}]}', "byte 25: expected a number or a string"),
    (b'{"traceEvents": [5]}', "byte 17: expected an event"),
    (b'{"traceEvents": []} {}', "byte 20: expected the end of the file"),
    (b'{"traceEvents": [' + b"{}," * 100_000 + b"?", "byte 300017: expected an event"),
    (b'[{"args": ' + b"[" * 1000, "256 levels"),
    (b'[{"name": "' + b"x" * 17 * 2**20, "byte 1: an event or member is longer than 16 MiB"),
    ("[]".encode("utf-16"), "is binary or UTF-16"),
    (gzip.compress(b'{"traceEvents": []}')[:-4], "the gzip data is cut short"),
    (gzip.compress(b'{"traceEvents": []}')[:-8] + bytes(8), "the gzip data is damaged"),
    (b'{"events": []}', "has no traceEvents"),
    (b'[{"ts": 5}]', "xplane.pb")], ids=lambda value: value if isinstance(value, str) else "")
def test_bad_trace_is_named_and_nothing_is_written(align, tmp_path, data, message):
    small(tmp_path / "gpu1.json")
    (tmp_path / "gpu2.json").write_bytes(data)
    (tmp_path / "out.json").write_text("earlier")
    error = align("gpu1.json", "gpu2.json", status=2).stderr
    assert "gpu2.json" in error and message in error
    assert (tmp_path / "out.json").read_text() == "earlier"
    assert len(os.listdir()) == 4


def test_inputs_are_never_overwritten(align, tmp_path):
    before = small(tmp_path / "in/gpu1.json").read_bytes()
    os.symlink("in/gpu1.json", "soft.json")
    os.link("in/gpu1.json", "hard.json")
    for output in "in/gpu1.json", "soft.json", "hard.json", "journal.jsonl":
        assert "is an input" in align("in", output=output, status=2).stderr
    assert "is an input" in align("in", "--per-rank", output="in", status=2).stderr
    assert (tmp_path / "in/gpu1.json").read_bytes() == before


def test_earlier_output_is_not_aligned_again(align, tmp_path):
    small(tmp_path / "gpu1.json")
    align(".")
    assert nodes(align(".")) == ["gpu1"]
    assert "aligned already" in align("out.json", output="twice.json", status=2).stderr


def test_failed_write_leaves_no_file(align, tmp_path):
    small(tmp_path / "in/gpu1.json")
    small(tmp_path / "in/gpu2.json", padding="x" * 20000)
    error = align("in", "--per-rank", output="out", status=1,
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))).stderr
    assert "cannot write out/gpu2.json" in error
    assert os.listdir("out") == []


def test_more_traces_than_open_files(align, tmp_path):
    for rank in range(100):
        small(tmp_path / f"in/{rank}/gpu1.json")
    align("in", "--per-rank", output="out",
          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16)))
    assert len(os.listdir("out")) == 100


@pytest.mark.parametrize("name, members, node", [
    ("gpu1_4711.17.pt.trace.json", {}, "gpu1"), ("gpu2-rank3.json", {}, "gpu2"),
    ("gpu1.json", {"host_name": "gpu2.example.org"}, "gpu2"),
    ("t.json", {"host_name": "gpu10"}, "gpu10.example.org"),
    ("gpu10_4711.17.pt.trace.json", {}, "gpu10.example.org"),
    ("gpu10.example.org_4711.json", {}, "gpu10.example.org"), ("gpu2.example.org_1.json", {}, "gpu2"),
    ("gpu11.json", {}, None), ("gpu1-b.json", {}, None), ("rank0.json", {}, None),
    ("t.json", {"host_name": "gpu10.example.com"}, None)])
def test_node_from_names(align, tmp_path, name, members, node):
    small(tmp_path / name, **members)
    if node:
        assert nodes(align(name)) == [node]
        return
    assert "gpu1, gpu2, gpu10.example.org" in align(name, status=2).stderr
    assert nodes(align(name, "--host", f"{name}=gpu2")) == ["gpu2"]
    assert json.loads(align(name, "--allow-unknown-host").stdout)["hosts"][0]["error_bound_ns"] is None
    assert spans(load("out.json")) == [(START_NS, START_NS + US)]


def test_node_from_options(align, tmp_path):
    for rank in range(3):
        small(tmp_path / f"in/{rank}/t.json", distributedInfo={"rank": rank, "world_size": 4})
    assert nodes(align("in", "--rank-hosts", "gpu[2,1]", "--ranks-per-host", "2", "--host",
                       "in/0=gpu1")) == ["gpu1", "gpu2", "gpu1"]
    assert nodes(align("in", "--rank-hosts", "gpu10,gpu1.example.org", "--ranks-per-host", "2")) == [
        "gpu10.example.org", "gpu10.example.org", "gpu1"]
    assert "job of 4" in align("in", "--rank-hosts", "gpu[1-2]", status=2).stderr
    assert "none of the traces" in align("in", "--host", "other.json=gpu1", status=2).stderr
    assert "gives both" in align("in", "--host", "in=gpu1", "--host", "t.json=gpu2", status=2).stderr


def test_node_from_side_notes(align, tmp_path):
    def note(name, node, **fields):
        dump(tmp_path / f"{name}.sonde.json", {"v": 1, "node": node, "host_name": "box", **fields})

    for rank in range(3):
        small(tmp_path / f"in/deep/rank{rank}.json", host_name="box")
    note("in/gpu1.rank0", "gpu1", rank=0)
    note("in/gpu2.rank1", "gpu2", rank=1)
    note("in/gpu1.rank1", "gpu1", rank=1, start_wall_ns=1, end_wall_ns=2)
    assert "rank2.json is from box" in align("in", status=2).stderr
    note("in/deep/rank2.json", "gpu2")
    assert nodes(align("in")) == ["gpu1", "gpu2", "gpu2"]

    small(tmp_path / "lone/t.json")
    small(tmp_path / "lone/gpu1.json")
    note("lone/gpu2", "gpu2")
    assert nodes(align("lone")) == ["gpu1", "gpu2"]
    note("lone/gpu2", "gpu2", rank="seven", host_name=7)
    assert nodes(align("lone")) == ["gpu1", "gpu2"]

    small(tmp_path / "named/pod.a_1.json")
    small(tmp_path / "named/pod-b-rank7.json")
    note("named/one", "gpu1", host_name="pod.a")
    note("named/two", "gpu2", host_name="pod-b")
    assert nodes(align("named")) == ["gpu2", "gpu1"]
    note("named/three", "gpu2", host_name="pod")
    assert "cannot tell which node named/pod.a_1.json" in align("named", status=2).stderr


def protobuf(*fields):
    def varint(value):
        return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)

    return b"".join(varint(8 * number) + varint(value) if isinstance(value, int)
                    else varint(8 * number + 2) + varint(len(value)) + value for number, value in fields)


def test_jax(align, tmp_path):
    dump(tmp_path / "in/w.trace.json.gz", {"traceEvents": [event(5 * US, 6 * US), {}]})
    names = [(5, protobuf((1, key), (2, protobuf((1, key), (2, name)))))
             for key, name in enumerate([b"profile_stop_time", b"profile_start_time"], 1)]
    space = protobuf((1, protobuf((2, b"/host:CPU"))), (1, protobuf(
        (2, b"Task Environment"), *names, (6, protobuf((1, 1), (3, 99))),
        (6, protobuf((1, 2), (3, START_NS))))), (4, b"gpu2"))
    (tmp_path / "in/w.xplane.pb").write_bytes(space)
    align("in")
    assert spans(load("out.json")) == [(START_NS - 195 * US, START_NS - 194 * US)]
    (tmp_path / "in/w.xplane.pb").write_bytes(space[:50])
    assert "no profile_start_time" in align("in", status=2).stderr


def test_real_xplane(align, tmp_path, test_data):
    start_ns = 1771595639214724894
    write_lines(tmp_path / "journal.jsonl", Host("tw003", origin_ns=start_ns).records())
    shutil.copy(test_data / "traces/tw003.xplane.pb", "x.xplane.pb")
    align(dump(tmp_path / "x.trace.json.gz", {"traceEvents": [event(0), {}]}))
    assert spans(load("out.json")) == [(start_ns, start_ns)]
