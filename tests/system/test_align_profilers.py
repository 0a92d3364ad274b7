# SPDX-License-Identifier: BSD-3-Clause
"""`sonde align` on what other profilers write, and on the other files in their folders."""

import json
import lzma

import pytest

from lab.programs import sonde
from lab.traces import EPOCH_NS, MS, S, US, Host, dump, event, load, spans, write_lines

HOSTS = [Host("n1", 3 * MS), Host("n2", -2 * MS)]
START_NS = EPOCH_NS + S


def align(folder, *words, status=0):
    """Returns the summary, standard error and the merged trace."""
    journal = write_lines(folder / "j.jsonl", [record for host in HOSTS for record in host.records()])
    done = sonde("align", "--journal", journal, "-o", folder / "out.json", "--json", *words,
                 folder / "in", status=status)
    if status != 0:
        return None, done.stderr, None
    return json.loads(done.stdout), done.stderr, load(folder / "out.json")


def one_event(host=HOSTS[0], base_ns=0):
    return event(host.wall(START_NS) - base_ns, host.wall(START_NS + US) - base_ns)


def test_missing_values_become_null(tmp_path):
    """There are enough for some to lie across the end of the reader's buffer."""
    events = [{**one_event(), "args": {"a": "GAP", "text": "x: ,", "b": {"c": "GAP"}}, "id": "GAP"}] * 3000
    path = dump(tmp_path / "in/n1.json", {"distributedInfo": {"d": "GAP"}, "traceEvents": events})
    path.write_text(path.read_text().replace('"GAP"', ""))
    _, _, merged = align(tmp_path)
    assert [entry["args"] for entry in merged["traceEvents"] if entry["ph"] == "X"] == [
        {"a": None, "text": "x: ,", "b": {"c": None}}] * 3000
    assert merged["sonde_inputs"] == [{"distributedInfo": {"d": None}}]

    path.write_text(path.read_text()[:-2] + ", oops]}")
    assert f"byte {path.read_text().index('oops')}: expected" in align(tmp_path, status=2)[1]


@pytest.mark.parametrize("wrap", [
    lambda entry: {"traceEvents": [entry], "viztracer_metadata": {"baseTimeNanoseconds": EPOCH_NS}},
    lambda entry: [{"name": "process_name", "ph": "M", "pid": 0,
                    "args": {"start_time_since_epoch_in_micros": EPOCH_NS // US}}, entry]],
    ids=["viztracer", "horovod"])
def test_other_origins(tmp_path, wrap):
    dump(tmp_path / "in/n1.json", wrap(one_event(base_ns=EPOCH_NS)))
    assert spans(align(tmp_path)[2]) == [(START_NS, START_NS + US)]


@pytest.mark.parametrize("text", [
    '{"tool": [' + "0," * (9 << 20) + "0]}", '{"a": 1}\n{"a": 2}\n', "[1, 2]", '[{"step": 1}]',
    "{'a': 1}"], ids=["huge", "lines", "numbers", "objects", "python"])
def test_other_json_is_named_and_skipped(tmp_path, text):
    dump(tmp_path / "in/n1.json", [one_event()])
    (tmp_path / "in/results.json").write_text(text)
    summary, errors, _ = align(tmp_path)
    assert len(summary["traces"]) == 1 and "results.json" in errors and "no Chrome trace" in errors
    assert "no Chrome trace" in align(tmp_path, tmp_path / "in/results.json", status=2)[1]


@pytest.mark.parametrize("start", ['{"samples": [' + "0," * (9 << 20) + "0], ", '{"a": oops, '],
                         ids=["huge", "malformed"])
def test_a_damaged_trace_is_not_skipped(tmp_path, start):
    dump(tmp_path / "in/n1.json", [one_event()])
    (tmp_path / "in/n2.json").write_text(start + '"traceEvents": []}')
    assert "n2.json: byte" in align(tmp_path, status=2)[1]


@pytest.mark.parametrize("words, source", [([], "folder name"), (["--rank-hosts", "n[1-2]"], "--rank-hosts")])
def test_ascend(tmp_path, words, source):
    for rank, host in enumerate(HOSTS):
        folder = tmp_path / f"in/{host.name}_4242_20260921143320_ascend_pt"
        dump(folder / "ASCEND_PROFILER_OUTPUT/trace_view.json", [one_event(host)])
        dump(folder / f"profiler_info_{rank}.json", {"rank_id": rank})
    summary, _, merged = align(tmp_path, *words)
    assert [(trace["rank"], trace["node"], trace["node_from"]) for trace in summary["traces"]] == [
        (0, "n1", source), (1, "n2", source)]
    assert spans(merged) == [(START_NS, START_NS + US)] * 2


def test_a_folder_names_a_node_unless_it_holds_all_traces(tmp_path):
    for name in ("a", "b"):
        dump(tmp_path / f"in/n1/{name}.json", [one_event()])
    assert "cannot tell which node" in align(tmp_path, status=2)[1]
    dump(tmp_path / "in/n2/rank_7/c.json", [one_event(HOSTS[1])])
    summary, _, merged = align(tmp_path)
    assert summary["traces"][0]["rank"] == 7 and spans(merged) == [(START_NS, START_NS + US)] * 3


def test_missing_ranks_are_pointed_out(tmp_path):
    trace = {"distributedInfo": {"rank": 1, "world_size": 3}, "traceEvents": [one_event()]}
    path = dump(tmp_path / "in/n1.json", trace)
    (tmp_path / "in/n2.json.xz").write_bytes(lzma.compress(path.read_bytes()))
    summary, errors, _ = align(tmp_path)
    assert summary["missing_ranks"] == 2
    assert "2 of the job's 3 ranks have no trace: 0, 2" in errors and "n2.json.xz" in errors


@pytest.mark.parametrize("name, nodes, impossible", [
    ("empty-value", ["n1"], 0), ("no-seq", ["n1", "n2"], 1), ("zstd", ["n1", "n2"], 0),
    ("viztracer", ["n1"], 0), ("rocprof", ["n1"], 0), ("ascend", ["n1", "n2"], 0)])
def test_shared_cases(test_data, tmp_path, name, nodes, impossible):
    cases = test_data / "cases/traces"
    reply = json.loads(sonde("align", "--journal", cases / "journal.jsonl", "--check", "--json",
                             "-o", tmp_path / "out.json", cases / name).stdout)
    assert [trace["node"] for trace in reply["traces"]] == nodes
    assert reply["check"]["impossible_after"] == impossible
    assert spans(load(tmp_path / "out.json"))[0][0] == pytest.approx(1_790_000_000 * S + 731_337, abs=200)
