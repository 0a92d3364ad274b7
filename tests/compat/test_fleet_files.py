# SPDX-License-Identifier: BSD-3-Clause
"""The files about a fleet and its fabric, which releases have had since 0.2.0.

Each is held against what its release answered from it. Wording and estimates may improve, so only
the facts are compared.
"""

import json
import re
import time

import pytest

from lab.daemon import Clock, free_ports
from lab.programs import sonde, wait_for
from lab.release import aligned_ns, fabric_answers, field_paths, read_lines, sonde_json, stored_text

PLACE = ("kind", "scope", "node", "port", "from", "to", "direction", "addresses")
MAP = ("switches", "links", "ports", "groups")


def kept(release, name):
    if not (release / name).exists():
        pytest.skip(f"release {release.name} had no such file")
    return release / name


def load(path):
    return json.loads(path.read_text())


def includes(new, old):
    """A later release may add fields, at any depth."""
    if isinstance(old, dict):
        return all(key in new and includes(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(includes, new, old))
    return new == old


def places(faults):
    return sorted(json.dumps([fault[key] for key in PLACE]) for fault in faults)


def moved_to_now(text):
    """Holds run out by the clock, so every date in the text moves until the latest is now."""
    date = re.compile(r"(?<=[ :,\[])\d{19}(?=[\s,\]}])")
    ahead_ns = time.time_ns() - max(map(int, date.findall(text)))
    return date.sub(lambda found: str(int(found[0]) + ahead_ns), text)


def start_with(fleet, files):
    """A lone n0 with true clocks, and these bytes by name in its state folder."""
    daemon = fleet.on_loopback(1, start=False)[0]
    daemon.clock = Clock()
    daemon.dir.mkdir()
    for name, content in files.items():
        (daemon.dir / name).write_bytes(content)
    daemon.start().wait_state()
    return daemon


def test_a_gathered_journal_gives_the_same_faults_and_map(release):
    folder = kept(release, "fabric")
    old, new = load(folder / "answers.json"), fabric_answers(folder)
    for name in ("diagnose", "diagnose_named"):
        assert places(new[name]["faults"]) == places(old[name]["faults"])
        assert new[name]["edges"] == old[name]["edges"]
        assert field_paths(new[name]) >= field_paths(old[name])
    assert ("rack2", "top0") in {(fault["from"], fault["to"]) for fault in new["diagnose_named"]["faults"]}
    assert includes(new["map"], {key: old["map"][key] for key in MAP})
    assert new["topology_conf"] == old["topology_conf"]


def test_a_saved_map_is_shown_expected_and_gives_names(release, tmp_path):
    folder = kept(release, "fabric")
    saved, journal = load(folder / "map.json"), folder / "gathered.jsonl.zst"
    shown = sonde_json("map", folder / "map.json")
    assert includes(shown, {key: saved[key] for key in ("switches", "groups")})
    for part, keys in [("links", ("from", "to", "addresses")), ("ports", ("node", "port", "switch"))]:
        assert includes(shown[part], [{key: item[key] for key in keys} for item in saved[part]])
    compared = json.loads(sonde("map", "--json", "--expect", folder / "map.json", journal).stdout)
    assert compared["coverage"]["ports_compared"] == len(saved["ports"])
    renamed = tmp_path / "renamed.json"
    renamed.write_text(json.dumps(saved).replace("leaf-", "rack-"))
    assert [port["switch"] for port in sonde_json("map", "--fabric", renamed, journal)["ports"]] == [
        port["switch"].replace("leaf-", "rack-") for port in saved["ports"]]


def test_compressed_journal_files_are_read_and_served_whole(release, fleet):
    folder = kept(release, "fabric/n0")
    paths = sorted(folder.glob("journal*"))
    stored = [record for record in read_lines(stored_text(*paths))
              if record["type"] not in ("run", "span", "continued")]
    assert paths[0].suffix == ".zst" and {"route", "incident"} <= {record["type"] for record in stored}
    rows = sonde("export", "--journal", folder).stdout.splitlines()[1:]
    assert len(rows) == sum(record["type"] == "edge" for record in stored)

    daemon = start_with(fleet, {path.name: path.read_bytes() for path in folder.glob("*.jsonl*")})
    pages = []
    while not pages or not pages[-1]["done"]:
        pages.append(daemon.query("journal", cursor=pages[-1]["cursor"] if pages else None))
    served = read_lines("".join(page["lines"] for page in pages))
    assert [record for record in stored if record not in served] == []
    assert not any(page["gaps"] for page in pages) and "warning" not in daemon.log()


def test_a_journals_gaps_are_repeated(release):
    gaps = kept(release, "members/gaps.jsonl")
    assert "n2 lacks" in sonde("export", "--journal", release / "n0", "--journal", gaps).stderr


def test_every_incident_is_listed(release, fleet):
    """One that was open has ended since, at a time that its release could not know."""
    folder = kept(release, "fabric")
    stored = (folder / "n0/incidents.log").read_bytes()
    daemon = start_with(fleet, {"incidents.log": stored})
    old = load(folder / "answers.json")["incidents"]["faults"]
    new = wait_for("the incidents", lambda: daemon.query("incidents").get("faults"))
    assert includes(new, [{key: value for key, value in fault.items() if key != "when" and (
        not fault["open"] or key in (*PLACE, "id", "first_ns", "count"))} for fault in old])
    assert (daemon.dir / "incidents.log").read_bytes().startswith(stored)
    assert "warning" not in daemon.log()


def test_a_flapping_port_and_link_are_still_held(release, fleet):
    folder = kept(release, "fabric")
    old = load(folder / "answers.json")
    daemon = start_with(fleet, {
        "flaps.json": moved_to_now((folder / "n0/flaps.json").read_text()).replace("eth1", "lo").encode(),
        "incidents.log": moved_to_now((folder / "n0/incidents.log").read_text()).encode()})
    port, = daemon.telemetry()["ports"]
    assert port["flapping"]
    assert port["hold_left_ns"] == pytest.approx(old["port"]["hold_left_ns"], rel=0.05)

    def held_links(faults):
        return [fault for fault in faults if (fault["kind"], fault["scope"]) == ("flapping", "link")]

    held = wait_for("the link", lambda: held_links(daemon.query("faults").get("faults", [])))
    assert places(held) == places(held_links(old["incidents"]["faults"]))
    daemon.sonde("clear", "--fault", held[0]["id"])


def test_the_member_file_and_the_roster_give_the_same_fleet(release, fleet):
    """The stored TCP ports may be somebody else's by now, so free ones take their places."""
    folder = kept(release, "members")
    old = load(folder / "answers.json")
    ports = dict(zip(map(str, old["ports"]), map(str, free_ports(len(old["ports"])))))
    (fleet.folder / "n0").mkdir()
    for name, path in [("members.txt", "members.txt"), ("roster.json", "n0/roster.json")]:
        (fleet.folder / path).write_text(re.sub(r"\b\d{5}\b", lambda found: ports[found[0]],
                                                (folder / name).read_text()))
    daemon = fleet.add("n0", "--discover", f"file:{fleet.folder}/members.txt").start()
    members, telemetry = daemon.query("members"), daemon.telemetry()
    assert members["members"] == old["members"]["members"] and members["states"]["n2"] == "left"
    assert telemetry["quorum"]["voter_count"] == old["quorum"]["voter_count"]
    assert telemetry["discovery"]["listed"] == 3


def test_a_saved_bandwidth_test_gives_the_same_verdict(release, tmp_path):
    path = kept(release, "acceptance.json")
    saved = load(path)
    assert places(sonde_json("diagnose", path)["faults"]) == places(saved["faults"])
    sonde("report", "-o", tmp_path / "page.html", path)
    page = (tmp_path / "page.html").read_text()
    assert "Failed" in page and all(fault["summary"] in page for fault in saved["faults"])


def test_a_side_note_and_its_journal_place_the_trace(release):
    folder = kept(release, "traces")
    assert abs(aligned_ns(folder) - load(folder / "answers.json")["aligned_ns"]) < 100_000
