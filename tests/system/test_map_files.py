# SPDX-License-Identifier: BSD-3-Clause
"""`sonde map` on saved maps and ibnetdiscover's output, and what it exports."""

import gzip
import json
import re
from collections import Counter
from xml.etree import ElementTree

import pytest

from lab.made_map import made_map
from lab.programs import BUILD, ROOT, run, sonde

FIXTURE = ROOT / "tests/fixtures/two-rails.ibnetdiscover"
LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
AWKWARD_NAMES = ['a "b" \\N &lt; <c>', "x\nSwitchName=y Nodes=z", "\x1b[2J", "é" * 100, "q" * 80 + "1",
                 "q" * 80 + "2", "fd00::1", "-"]


@pytest.fixture
def saved(tmp_path):
    def save(fabric, name="map.json"):
        (tmp_path / name).write_text(json.dumps(fabric, indent=1))
        return tmp_path / name

    return save


def port_of(fabric, node, port):
    return next(one for one in fabric["ports"] if (one["node"], one["port"]) == (node, port))


def test_rails_collapse_into_groups_and_pods(saved):
    fabric = made_map(hosts=16, rails=4, hosts_per_leaf=4, pods=2)
    port_of(fabric, "n1", "udp:eth1")["switch"] = None
    port_of(fabric, "n2", "udp:eth3")["switch"] = port_of(fabric, "n15", "udp:eth3")["switch"]
    fabric["ports"].append({"node": "n16", "port": "udp:eth1"})
    done = sonde("map", saved(fabric), "--format", "slurm")
    assert done.stdout.splitlines()[1:] == [
        "SwitchName=leaf1-0 Nodes=n[0-3]", "SwitchName=leaf1-1 Nodes=n[4-7]",
        "SwitchName=leaf1-2 Nodes=n[8-11]", "SwitchName=leaf1-3 Nodes=n[12-15]",
        "SwitchName=spine1-0 Switches=leaf1-0,leaf1-1", "SwitchName=spine1-1 Switches=leaf1-2,leaf1-3",
        "SwitchName=core1 Switches=spine1-0,spine1-1", "SwitchName=sonde_unplaced_ Nodes=n16",
        "SwitchName=sonde_fabric_ Switches=core1,sonde_unplaced_"]
    assert "no leaf is known for n16" in done.stderr and "n2 udp:eth3 is cabled to the wrong" in done.stderr
    labels = sonde("map", saved(fabric), "--format", "labels").stdout.splitlines()
    assert len(labels) == 16
    assert "n9 sonde/leaf=leaf1-2 sonde/spine=spine1-1 sonde/core=core1" in labels


def test_names_stay_text_in_every_format(saved):
    fabric = made_map(hosts=16, rails=1, hosts_per_leaf=2)
    text = json.dumps(fabric)
    for number, name in enumerate(AWKWARD_NAMES):
        text = text.replace(f'"leaf1-{number}"', json.dumps(name))
    path = saved(json.loads(text.replace('"n0"', '"n0 Switches=x"')))

    assert "\x1b" not in sonde("map", path).stdout
    moved = json.loads(path.read_text())
    moved["ports"][4].update(port="\x1b[2J")
    listed = path.with_name("listed")
    listed.write_text("a n4:\x1b[2J n[14-15]:eth1\n")
    warned = sonde("map", saved(moved, "moved"), "--expect", listed, "--format", "dot", status=1)
    assert "wrong leaf" in warned.stderr and "\x1b" not in warned.stdout + warned.stderr
    lines = sonde("map", path, "--format", "slurm").stdout.splitlines()[1:]
    assert len({line.split()[0] for line in lines}) == 9
    assert all(re.fullmatch(r"SwitchName=[-\w.]+ (Nodes|Switches)=[-\w.,\[\]]+", line) for line in lines)
    labels = [dict(word.split("=") for word in line.split()[1:])
              for line in sonde("map", path, "--format", "labels").stdout.splitlines()]
    assert len(labels) == 15 and len({one["sonde/leaf"] for one in labels}) == 8
    assert all(LABEL_VALUE.fullmatch(value) for one in labels for value in one.values())

    drawn = run("dot", "-Tsvg", input=sonde("map", path, "--format", "dot").stdout)
    picture = ElementTree.fromstring(drawn.stdout)
    assert drawn.stderr == ""
    assert AWKWARD_NAMES[0] in [text.text for text in picture.iterfind(".//{*}text")]
    assert Counter(part.get("class") for part in picture.iterfind(".//{*}g/{*}g")) == {"node": 17, "edge": 16}


def test_expect_compares_two_saved_maps(saved):
    fabric = made_map(hosts=4, rails=2, hosts_per_leaf=2)
    before = saved(fabric, "before.json")
    sonde("map", before, "--expect", before)
    a, b = port_of(fabric, "n1", "udp:eth1"), port_of(fabric, "n1", "udp:eth2")
    a["switch"], b["switch"] = b["switch"], a["switch"]
    assert "Miswired" not in sonde("map", saved(fabric)).stdout
    assert "Miswired: the cables of n1 udp:eth1 and udp:eth2 are swapped" in sonde(
        "map", saved(fabric), "--expect", before, status=1).stdout
    assert "nothing was compared" in sonde("map", before, "--expect", FIXTURE, status=1).stderr


def told(*words, status=0):
    lines = sonde("map", *words, status=status).stdout.splitlines()
    return [line for line in lines if line.startswith(("Missing:", "Miswired:", "Note:"))]


def test_expect_names_entries_that_match_no_port(saved, tmp_path):
    fabric, listed = made_map(hosts=9, rails=1, hosts_per_leaf=3), tmp_path / "list"
    listed.write_text("a n[0-2]:eth1\nb n[3-5]:eht1\nc n[06-08]:eth1\n")
    assert told(saved(fabric), "--expect", listed, status=1) == [
        "Missing: ports of the file that match no port on the map: n[3-5]:eht1; n[06-08]:eth1"]
    listed.write_text("a n[0-3]:eth1\nb n[4-5]:eth1\n")
    assert "but the file has it on a." in told(saved(fabric), "--expect", listed, status=1)[0]
    listed.write_text("a n[0-2]:eth1\n")
    assert told(saved(fabric), "--expect", listed) == []
    port_of(fabric, "n1", "udp:eth1")["switch"] = None
    assert told(saved(fabric), "--expect", listed, status=1)[0].endswith("not known now: n1:eth1")
    assert sonde("map", "--help").stdout.count("table|slurm|dot|labels") == 1


def test_expect_names_vanished_switches_and_links(saved):
    fabric = made_map(hosts=4, rails=1, hosts_per_leaf=2)
    fewer = saved(fabric, "fewer.json")
    fabric["switches"].append({"switch": "gone"})
    fabric["links"] += [{"from": "leaf1-0", "to": "gone"}, {"from": "leaf1-1", "to": "spine1-0"}]
    assert told(fewer, "--expect", saved(fabric), status=1) == [
        "Missing: switches of the file that are not on the map: gone",
        "Missing: directed links of the file that are not on the map (2 of 6): "
        "leaf1-1 to spine1-0 (1 of 2); leaf1-0 to gone"]
    assert "gone" in sonde("map", fewer, "--expect", saved(fabric), "--format", "dot", status=1).stderr
    assert told(saved(fabric), "--expect", fewer) == []
    assert told(FIXTURE, "--expect", FIXTURE) == []


@pytest.mark.parametrize("text, note", [
    ("x 10.1.0.0/16", "x for leaf1-0; x for leaf1-1; x for spine1-0"),
    ("x 10.1.0.1 10.1.1.1", "x for leaf1-0; x for leaf1-1"),
    ("x 10.1.0.1 10.2.2.1", "x for leaf1-0; x for spine2-0"),
    ("x 10.1.2.1\ny 10.1.2.2", "x (10.1.2.1) and y (10.1.2.2)"),
    ("x 10.9.0.1 gpu1:eth1", "matches no address and no port"),
    ("x 10.1.2.1 10.2.2.1", None)])
def test_mistakes_in_a_list_are_told_and_change_nothing(saved, tmp_path, text, note):
    fabric, listed = made_map(hosts=4, rails=2, hosts_per_leaf=2), tmp_path / "list"
    for one in fabric["switches"]:
        name = one["switch"]
        one["addresses"] = [f"10.{name[-3]}.{2 if 'spine' in name else name[-1]}.{end}" for end in (1, 2)]
    listed.write_text(text)
    plain, named = (json.loads(sonde("map", saved(fabric), "--json", *words).stdout)
                    for words in ([], ["--fabric", listed]))
    if note is None:
        assert named["gaps"] == [] and len(named["switches"]) == 5, "a spine may serve two rails"
    else:
        assert note in named["gaps"][0]
        assert (named["switches"], named["links"]) == (plain["switches"], plain["links"])


def test_a_later_ibnetdiscover_shows_swapped_cables(tmp_path):
    later = tmp_path / "later"
    later.write_text(re.sub(r'"H-0+100[01]"\[1\].*', lambda line: {
        "0": '"H-1001"[1](1001) # "n0 mlx5_1"', "1": '"H-1000"[1](1000) # "n0 mlx5_0"'}[line[0][18]],
        FIXTURE.read_text()), newline="\r\n")
    found = json.loads(sonde("map", later, "--expect", FIXTURE, "--json", status=1).stdout)["miswired"]
    assert [one["summary"] for one in found] == ["the cables of n0 mlx5_1 and mlx5_0 are swapped"]


def test_a_real_ndr_fabric(test_data):
    path = test_data / "fabrics/ndr-40-switches.ibnetdiscover.gz"
    fabric = json.loads(sonde("map", path, "--json").stdout)
    text = gzip.decompress(path.read_bytes()).decode()
    assert Counter((one["tier"], "SPINE" in one["switch"]) for one in fabric["switches"]) == {
        (1, False): 31, (2, True): 9}
    assert len(fabric["links"]) == len(re.findall(r'^\[\d+\]\t"S-', text, re.MULTILINE))
    assert port_of(fabric, "a08-p1-dgx-04-c01", "mlx5_5")["switch"] == "A09-P1-IBLEAF-04-04"


def test_bad_files_are_refused_by_both_programs(tmp_path):
    bad = tmp_path / "bad"
    bad.write_text("leaf1 10.0.0.1\nleaf2 10.0.0.300\n")
    for command in ([BUILD / "sonde", "map"], [BUILD / "sonded", "--nodes=a=127.0.0.1", "--name=a"]):
        assert f"{bad}:2: " in run(*command, "--dir", tmp_path / "run", "--fabric", bad, status=2).stderr
    bad.write_text('{"type": "clock", "node": "a", "t_ns": 1}\n')
    assert "no route records" in sonde("map", bad, status=2).stderr
    assert "not both" in sonde("map", FIXTURE, "--json", "--format", "dot", status=2).stderr
