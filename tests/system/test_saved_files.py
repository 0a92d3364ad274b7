# SPDX-License-Identifier: BSD-3-Clause
"""Journals and matrices as people save them, and far too large ones, through each reader."""

import gzip
import json
import resource
import signal
import subprocess

import pytest

from lab.made_journal import windows
from lab.made_map import made_map
from lab.programs import BUILD, ROOT, sonde, wait_for

MATRIX = (ROOT / "tests/fuzz/seeds/journal/matrix.json").read_text()
JOURNAL = b"".join(windows(["a", "b", "c", "d", "e"], 20, reach=2)).decode()
COMMANDS = [("diagnose", "--json"), ("report", "--title", "t", "-o", "-")]


def each_value(text, **layout):
    return "".join(json.dumps(json.loads(line), **layout) + "\n" for line in text.splitlines())


FORMS = {
    "windows": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "sorted keys": lambda text: each_value(text, sort_keys=True).encode(),
    "later fields": lambda text: text.replace('"src":', '"x":[{"y":1e3}],"src":').encode(),
    "gzip": lambda text: gzip.compress(text.encode(), 1),
}


def result(command, path, **options):
    done = sonde(*command, path, status=None, **options)
    assert done.returncode < 2 and done.stdout, done.stderr
    return done.stdout


def memory_cap(mib):
    return lambda: resource.setrlimit(resource.RLIMIT_AS, (mib << 20, mib << 20))


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("text, other_form", [
    (MATRIX, each_value(MATRIX, indent=2)),
    (JOURNAL, '# the night of the outage\n{"type":"later","v":7,"cells":[]}\n' + JOURNAL),
], ids=["matrix", "journal"])
def test_every_form_gives_the_same(tmp_path, command, text, other_form):
    path = tmp_path / "saved"
    path.write_text(text)
    clean = result(command, path)
    assert result(command, "-", input=text) == clean
    for name, form in {**FORMS, "other": lambda _: other_form.encode()}.items():
        path.write_bytes(form(text))
        assert result(command, path) == clean, name


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("data, cause", [
    (b'[\n {"type": "run"}\n]\n', "jq -c '.[]'"),
    (b'{\n "type": "run"\n}\n', "spread over several lines"),
    (b'// note\n{"type": "run"}\n', "a comment starts with #"),
    (MATRIX.encode("utf-16"), "UTF-16"),
    (MATRIX.replace('"v":1', '"v":2').encode(), "a matrix of version 2"),
    (b'{"type":"edge","v":2}\n', "a record of version 2"),
    (b'{"type":"edge","x":' + b"[" * 10**5 + b"\n", "maximum parsing depth"),
    (b'{"cells":' + b"[" * 10**5, "maximum parsing depth"),
    (gzip.compress(b"{" * 10**7) * 1000, "longer than the limit of 1 MiB"),
], ids=range(9))
def test_the_cause_is_named(tmp_path, command, data, cause):
    (tmp_path / "saved").write_bytes(data)
    assert cause in sonde(*command, tmp_path / "saved", status=2, preexec_fn=memory_cap(128)).stderr


def test_a_saved_map_is_called_that(tmp_path):
    path = tmp_path / "map.json"
    path.write_text(json.dumps(made_map(hosts=2048, rails=8, hosts_per_leaf=32)))
    large = sonde("map", "--json", path).stdout
    assert len(large) > 1 << 20
    for text in json.dumps(made_map(8, 1, 4)), large, each_value(large, indent=1, sort_keys=True):
        path.write_text(text)
        for command in COMMANDS:
            complaint = sonde(*command, path, status=2).stderr
            assert "map.json is a saved map" in complaint and "--fabric" in complaint


def test_a_quote_that_stays_open_is_refused_at_once(tmp_path):
    (tmp_path / "s.csv").write_text('src,dst,tx_ns,rx_ns\n"' + '""\n' * 300_000)
    assert "s.csv:2: a quote opens here" in sonde("replay", tmp_path / "s.csv", status=2).stderr


def test_diagnose_keeps_no_records_in_memory(tmp_path):
    """As structs, these records would take 100 MB."""
    line = ('{"type":"edge","src":"a","dst":"b%d","start_ns":0,"end_ns":4000000000,"t_ns":1,"sent":9,'
            '"completed":9,"logged_ns":%d000000000}\n')
    count = 300_000
    (tmp_path / "j").write_text("".join(line % (i % 3, i // 3000 * 4 + 4) for i in range(count)))
    reply = json.loads(result(COMMANDS[0], tmp_path / "j", preexec_fn=memory_cap(96)))
    assert (reply["edges"], reply["ports"]) == (count, 4)


def test_an_output_behind_a_link_is_whole_or_untouched(tmp_path):
    target, link = tmp_path / "edges.csv", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o600)
    link.symlink_to(target)
    sonde("export", "--journal", "-", "-o", link, input=JOURNAL + "junk\n", status=2)
    assert target.read_text() == "old"
    sonde("export", "--journal", "-", "-o", link, input=JOURNAL)
    assert target.read_text().startswith("src,") and target.stat().st_mode & 0o777 == 0o600
    assert link.is_symlink() and len(list(tmp_path.iterdir())) == 2


def test_an_interrupted_command_leaves_no_draft(tmp_path):
    command = [BUILD / "sonde", "export", "--journal", "-", "-o", tmp_path / "edges.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as export:
        wait_for("a draft", lambda: list(tmp_path.iterdir()))
        export.terminate()
        assert export.wait(30) == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_the_daemon_writes_through_no_link(fleet, tmp_path):
    target, link = tmp_path / "precious", tmp_path / "sonde.prom"
    target.write_text("old")
    link.symlink_to(target)
    fleet.on_loopback(1, "--metrics-file", link)
    wait_for("metrics", lambda: not link.is_symlink())
    assert target.read_text() == "old"
