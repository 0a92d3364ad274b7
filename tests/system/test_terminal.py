# SPDX-License-Identifier: BSD-3-Clause
"""No name can drive the terminal, whichever command prints it."""

import csv
import json
import re
import subprocess

from lab import made_journal
from lab.programs import BUILD, ROOT, run, sonde
from lab.scheduling import A3_HOST
from lab.traces import EPOCH_NS, Host, write_lines

NAME = "é\x1b[2J\x9b2J\x07\x7f"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def output_of(*words, **options):
    """Both streams, with line endings as they are. Fails if they hold a control character."""
    done = subprocess.run([BUILD / "sonde", *map(str, words)], stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, stdin=subprocess.DEVNULL, timeout=60, **options)
    text = done.stdout.decode(errors="replace")
    found = CONTROL.search(text)
    assert done.returncode >= 0 and not found, (words, found and text[max(found.start() - 80, 0):found.end()])
    return text


def assert_shown(*words, **options):
    for form in [], ["--json"]:
        text = output_of(*words, *form, **options)
        assert "2J" in text or form, (words, text)


def test_names_in_files(tmp_path):
    journal = tmp_path / "journal.jsonl"
    gap = made_journal.line("gap", 1, node=NAME, lacks="all", cause="removed", until_ns=1)
    journal.write_bytes(b"".join(made_journal.windows([NAME, "b", "c"], 20, reach=1)) + gap)
    for kind in "edges", "clocks", "wall":
        assert_shown("export", "--journal", journal, "--format", kind)
    row = next(csv.DictReader(sonde("export", "--journal", journal).stdout.splitlines()))
    assert json.loads(f'"{row["src"]}"') == NAME
    assert_shown("report", "-o", "-", journal)
    assert_shown("diagnose", journal)
    assert_shown("export", "--journal", journal, "--format", "xla", "--nodes", "x,y", "-o", tmp_path / "xla")

    saved = (ROOT / "tests/compat/0.1.0/matrix.json").read_text()
    matrix = json.loads(saved.replace('"n0"', json.dumps(NAME)))
    for cell in matrix["cells"]:
        cell.update(state="dead", completed=0, loss_ratio=1)
    write_lines(tmp_path / "matrix.json", [matrix])
    assert_shown("report", "-o", "-", tmp_path / "matrix.json")
    for form in [], ["--json"]:
        output_of("diagnose", tmp_path / "matrix.json", *form)

    for name in NAME, NAME[0] + "\x9b2J":
        stamps = tmp_path / "stamps.csv"
        stamps.write_text("src,dst,tx_ns,rx_ns\n" + "".join(
            f"{name},b,{ns},{ns + 900}\nb,{name},{ns + 2000},{ns + 2900}\n"
            for ns in range(10**9, 7 * 10**9, 10**7)))
        assert_shown("replay", stamps)
        assert_shown("replay", "--summary", stamps)

    host = Host(NAME)
    write_lines(tmp_path / "clocks.jsonl", host.records(0, 20))
    trace = write_lines(tmp_path / f"{NAME}.json", [{"traceEvents": [
        {"ph": "X", "name": NAME, "pid": 1, "tid": 1, "ts": EPOCH_NS // 1000 + 10**6, "dur": 1}]}])
    assert_shown("align", "--journal", tmp_path / "clocks.jsonl", "-o", tmp_path / f"out{NAME}.json", trace)


def test_names_in_replies(fleet):
    (daemon,) = fleet.on_loopback(1, "--window", "20ms", "--topology", A3_HOST)
    daemon.wait_state()
    query = json.dumps({"type": "health_check", "id": NAME, NAME: 1})
    assert json.loads(output_of("query", "--dir", daemon.dir, query))["id"] == NAME
    for words in (["query", json.dumps({"type": NAME})], ["query", NAME], ["status", "--node", NAME],
                  ["journal", "--types", NAME], ["journal", "--since", NAME], ["journal", "--nodes", NAME],
                  ["alloc", "--owner", NAME], ["alloc", "--owner", NAME[0] + "\x9b2J"], ["alloc", "--list"],
                  ["alloc", "--release", NAME], ["throttle", "--resource", NAME], ["check", "--nodes", NAME],
                  ["diagnose", "--nodes", NAME], ["matrix", "--nodes", NAME]):
        for form in [], ["--json"]:
            output_of(*words, "--dir", daemon.dir, *form)
    # JSON cannot hold a name that is not UTF-8, but the daemon must still be asked.
    for words in ["status", "--node"], ["throttle", "--resource"]:
        assert "a?b" in output_of(*words, "a\udcffb", "--dir", daemon.dir)


def test_names_in_exports_reach_the_shell_whole(tmp_path):
    name = "é\x9b2J'\x7f"
    topology = tmp_path / "nccl.xml"
    topology.write_text(A3_HOST.read_text().replace("eth1", name))
    words = "alloc", "--env", "--gpus", "0", "--topology", topology
    output_of(*words)
    assert name in run("sh", "-c", sonde(*words).stdout + 'printf %s "$NCCL_IB_HCA"').stdout


def test_names_in_complaints(tmp_path):
    assert_shown(NAME)
    commands = re.findall(r"^  ([a-z]\S*)", sonde("--help").stdout, re.M)
    assert "status" in commands
    for command in commands:
        assert_shown(command, f"--{NAME}")
        if command != "keygen":
            output_of(command, f"{NAME}/{NAME}", cwd=tmp_path, env={"SONDE_DIR": NAME, "LANG": "C.UTF-8"})
