# SPDX-License-Identifier: BSD-3-Clause
"""Node names that are long, or that are given with or without their domain."""

import json
import os

import pytest

from lab.daemon import free_ports
from lab.programs import BUILD, run, sonde, wait_for

DOMAIN = ".".join(["d" * 60] * 4) + ".test"


def test_long_names_stay_whole_and_their_short_forms_find_them(fleet):
    names = [f"gpu{index}.{DOMAIN}" for index in range(2)]
    assert len(names[0]) == 253
    nodes = ",".join(f"{name}=127.0.0.1:{port}" for name, port in zip(names, free_ports(2)))
    folder = fleet.folder
    a, b = (fleet.add(f"gpu{index}", "--nodes", nodes, "--reference", "gpu0", "--window", "250ms",
                      "--record", folder / f"{index}.csv", "--metrics-interval", "100ms",
                      "--metrics-set", "full",
                      "--metrics-file", folder / f"{index}.prom").start() for index in range(2))
    b.wait_state(reference=names[0])
    assert a.query("members")["members"] == names
    assert a.query("health_check", node="gpu1")["node"] == names[1]
    assert a.query("now", node="gpu0")["state"] == "in_sync"
    assert [host["node"] for host in a.query("fleet", nodes="gpu[0-1]")["hosts"]] == names
    assert names[1] in a.sonde("status", "--node", "gpu1").stdout
    matrix = a.sonde("matrix", "--nodes", "gpu[0-1]", "--json", status=None).stdout
    assert all(f'"{name}"' in matrix for name in names)
    wait_for("metrics", lambda: f'peer="{names[1]}"' in (folder / "0.prom").read_text())

    b.wait_records("clock", 2, node=names[1], reference=names[0], status="ok")
    for daemon, of in ((a, "gpu0"), (b, "gpu1")):
        wait_for(f"the records of {of}", lambda: daemon.query("journal", of=of, types=["clock"])["lines"])
    a.sonde("journal", "--nodes", "gpu[0-1]", "--output", folder / "all.jsonl")
    records = [json.loads(line) for line in (folder / "all.jsonl").read_text().splitlines()]
    assert {record["node"] for record in records if record["type"] == "clock"} == set(names)
    assert {frozenset((record["src"], record["dst"])) for record in records
            if record["type"] == "edge"} == {frozenset(names)}
    sonde("report", folder / "all.jsonl", "--output", folder / "report.html")
    assert all(name in (folder / "report.html").read_text() for name in names)

    a.stop()
    b.stop()
    stamps = max(folder.glob("*.csv"), key=lambda path: path.stat().st_size)
    assert all(name in sonde("replay", "--reference", "gpu1", stamps).stdout for name in names)


@pytest.fixture
def check_on_host(fleet):
    """Runs --check-config under a host name of its own, which /etc/hosts may lengthen."""
    if os.geteuid() != 0:
        pytest.skip("setting a host name needs root")

    def check(host_name, settings, canonical="", status=0):
        (fleet.folder / "config.json").write_text(json.dumps({"key_file": str(fleet.key), **settings}))
        (fleet.folder / "hosts").write_text(f"127.0.1.1 {canonical} {host_name}\n")
        done = run("unshare", "--uts", "--mount", "--net", "sh", "-ec",
                   'hostname "$1"; mount --bind hosts /etc/hosts; exec "$0" --check-config '
                   "--config config.json", BUILD / "sonded", host_name, cwd=fleet.folder, status=status)
        return json.loads(done.stdout) if status == 0 else done.stderr

    return check


def test_a_node_takes_the_spelling_of_its_list(check_on_host, fleet):
    assert check_on_host("gpu1", {"nodes": "gpu[1-2].a.test"})["name"] == "gpu1.a.test"
    assert check_on_host("gpu1.a.test", {"nodes": "gpu[1-2]"})["name"] == "gpu1"
    assert check_on_host("other", {"nodes": "gpu[1-2]", "name": "gpu2.a.test"})["name"] == "gpu2"
    namesakes = {"nodes": "gpu1.a.test,gpu1.b.test"}
    assert check_on_host("gpu1.b.test", namesakes)["name"] == "gpu1.b.test"
    assert check_on_host("gpu1", namesakes, canonical="gpu1.b.test")["name"] == "gpu1.b.test"
    assert "fits both gpu1.a.test and gpu1.b.test" in check_on_host("gpu1", namesakes, status=2)
    (fleet.folder / "members").write_text("n1=gpu1.a.test\nn2=gpu2.a.test\n")
    assert check_on_host("gpu2", {"discover": "file:members"})["name"] == "n2"


@pytest.mark.parametrize("host_name, members, key, applies", [
    ("gpu1", {"nodes": "gpu[1-2].a.test"}, "gpu[1-2]", True),
    ("gpu1", {"nodes": "gpu[1-2].a.test"}, "gpu1.a.test", True),
    ("gpu1.a.test", {"nodes": "gpu[1-2]"}, "gpu1.a.test", True),
    ("gpu1.a.test", {"discover": "slurm"}, "gpu1.b.test", False),
    ("gpu1.a.test", {"nodes": "gpu1.a.test,gpu1.b.test"}, "gpu1.b.test", False),
    ("other", {"nodes": "gpu1,gpu1.b", "name": "gpu1.b"}, "gpu1", False),
    ("other", {"nodes": ["gpu1", "gpu1.b"], "name": "gpu1"}, "gpu1.b", False),
])
def test_overrides_take_either_form(check_on_host, host_name, members, key, applies):
    settings = check_on_host(host_name, {**members, "paths": 2, "overrides": {key: {"paths": 3}}})
    assert settings["paths"] == (3 if applies else 2)


def test_a_list_may_have_a_name_both_alone_and_with_more_after_a_dot(fleet):
    names = ["gpu1", "gpu1.b"]
    nodes = ",".join(f"{name}=127.0.0.1:{port}" for name, port in zip(names, free_ports(2)))
    a, b = (fleet.add(name, "--nodes", nodes, "--reference", "gpu1", "--window", "250ms").start()
            for name in names)
    b.wait_state(reference="gpu1")
    assert a.query("members")["states"] == dict.fromkeys(names, "active")
    assert a.query("health_check", node="gpu1.b")["node"] == "gpu1.b"
    assert b.query("health_check", node="gpu1")["node"] == "gpu1"
