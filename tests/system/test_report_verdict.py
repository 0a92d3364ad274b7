# SPDX-License-Identifier: BSD-3-Clause
"""The verdict that opens a report, and its drawing of the fabric."""

import json
import os
import re

from lab import made_journal
from lab.browser import evaluate
from lab.made_fabric import MadeFabric
from lab.made_map import made_map
from lab.programs import ROOT, sonde

MATRIX = ROOT / "tests/compat/0.1.0/matrix.json"

# An arrow is given as the names of the boxes that its line starts at and its tip touches.
SURVEY = """
    const all = (selector, within = document) => [...within.querySelectorAll(selector)];
    const rectangle = element => element.getBoundingClientRect();
    const boxAt = (path, length) => {
        const {x, y} = path.getPointAtLength(length).matrixTransform(path.getScreenCTM());
        return all('.box').find(box => { const r = rectangle(box);
            return x > r.left && x < r.right && y > r.top - 8 && y < r.bottom + 8; })?.firstChild.textContent;
    };
    const solids = all('.box, .port, .sheet > span').map(rectangle);
    return {
        order: all('main h2').map(heading => heading.textContent),
        faults: all('.fault h3').map(heading => heading.textContent),
        verdict: document.querySelector('#verdict').textContent,
        fabric: document.querySelector('#fabric')?.textContent,
        planes: all('#fabric summary').map(line => [line.textContent, line.parentNode.open]),
        boxes: all('.box b').map(name => name.textContent),
        faulty: all('.box.faulty').map(box => box.textContent),
        ports: all('.port').map(mark => [mark.parentNode.querySelector('b').textContent, mark.textContent]),
        lines: all('path.faulty').map(path => [boxAt(path, 0), boxAt(path, path.getTotalLength())]),
        tips: all('path.arrow').map(path => boxAt(path, 0)),
        labels: all('.sheet > .badge').map(label => label.textContent),
        overlaps: solids.filter((a, i) => solids.slice(0, i).some(
            b => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).length,
        scrolls: all('.sideways').some(part => part.scrollWidth > part.clientWidth),
        overflows: document.documentElement.scrollWidth > innerWidth,
        strays: all('#x, [src], [href]').length};
"""


def leaf(number, rail=0):
    return "leaf", rail, number


def spine(number, rail=0):
    return "spine", rail, number


def report(folder, *words, journal=None, names=None, **options):
    """Returns the page, and the verdict in its data. A journal goes through a pipe."""
    page = folder / "page.html"
    if names is not None:
        (folder / "names").write_text(names)
        words += "--fabric", folder / "names"
    if journal is not None:
        words += "-",
        options["input"] = journal.decode()
    sonde("report", "-o", page, *words, **options)
    return page, json.loads(re.search(r'id="data">(.*?)</script>', page.read_text())[1])["verdict"]


def test_a_small_fabric_is_drawn_whole_and_names_stay_text(tmp_path):
    fabric = MadeFabric(leaves=4, spines=4, hosts_per_leaf=3, peers=8)
    bad = {(spine(2), leaf(1)): 0.03, (("host", 0, 10), leaf(3)): 0.1}
    journal = fabric.journal({}, bad, bad, {}).replace(b'"n10"', b'"<i/id=x>"')
    page, verdict = report(tmp_path, journal=journal,
                           names=fabric.names(lambda role, _, number: f"</script>{role}{number}"))
    seen = evaluate(page, SURVEY, size=(600, 900))
    assert seen["order"][:2] == ["2 faults", "Fabric"]
    assert seen["faults"] == ["<i/id=x> udp:eth0 lost up to 10% of packets, outbound",
                              "link </script>spine2 → </script>leaf1 lost up to 3% of packets"]
    assert "From 2027-01-15 08:00:04 to 08:00:12 of cluster time.At" in seen["verdict"]
    assert seen["boxes"] == [f"</script>{role}{number}" for role in ("spine", "leaf") for number in range(4)]
    assert (seen["lines"], seen["tips"]) == ([["</script>spine2", "</script>leaf1"]], ["</script>leaf1"])
    assert seen["labels"] == ["2 · 3% lost"]
    assert seen["ports"] == [["</script>leaf3", "1 · ↑ 10% lost<i/id=x> udp:eth0"]]
    assert not (seen["strays"] or seen["overlaps"] or seen["overflows"])

    # Without names, the places are those of `sonde diagnose`.
    told = json.loads(sonde("diagnose", "--json", "-", input=journal.decode(), status=1).stdout)["faults"]
    assert {fault["summary"] for fault in report(tmp_path, journal=journal)[1]["faults"]} == {
        fault["summary"] for fault in told}


def test_a_threshold_is_applied(tmp_path):
    journal = MadeFabric(leaves=2, spines=2).journal({}, {}, {})
    assert [{fault["kind"] for fault in report(tmp_path, *words, journal=journal)[1]["faults"]}
            for words in ([], ["--threshold", "5us"])] == [set(), {"slow"}]


def test_128_leaves_fold_around_their_faults(tmp_path):
    fabric = MadeFabric(leaves=128, spines=32, peers=8)
    journal = fabric.journal({(leaf(17), spine(5)): 0.05, (leaf(90), spine(20)): 0.1,
                              (spine(20), leaf(90)): 0.1, spine(9): 0.2})
    page, verdict = report(tmp_path, journal=journal, names=fabric.names())
    seen = evaluate(page, SURVEY)
    assert sorted(seen["boxes"]) == ["126 leaves", "29 spines", "leaf0-17", "leaf0-90", "spine0-20",
                                     "spine0-5", "spine0-9"]
    assert seen["planes"] == [
        [f"Rail 0: 128 leaves, 32 spines, {len(fabric.cables):,} cables, 3 faults", True]]
    assert seen["faulty"] == ["spine0-91 · 20% lost"] and "lasts to the end" in seen["verdict"]
    assert sorted(seen["tips"]) == ["leaf0-90", "spine0-20", "spine0-5"]
    assert not (seen["overlaps"] or seen["scrolls"]) and len(json.dumps(verdict["fabric"])) < 3000


def test_three_tiers_keep_their_pods_and_the_faulty_rail_comes_first(tmp_path):
    fabric = MadeFabric(leaves=24, spines=2, pods=6, cores=2, rails=2, peers=6)
    journal = fabric.journal({(spine(11, 1), ("core", 1, 3)): 0.1})
    page, verdict = report(tmp_path, journal=journal, names=fabric.names())
    seen = evaluate(page, SURVEY)
    assert seen["planes"] == [["Rail 1: 24 leaves, 12 spines, 4 cores, 72 cables, 1 fault", True],
                              ["Rail 0: 24 leaves, 12 spines, 4 cores, 72 cables, no fault marked", False]]
    assert seen["lines"] == [["spine1-11", "core1-3"]] and not seen["overlaps"]
    assert sorted(box["count"] for box in verdict["fabric"]["planes"][0]["boxes"]
                  if box["tier"] == 1) == [4, 4, 4, 4, 8]


def test_a_switch_that_routes_have_left_is_still_marked(tmp_path):
    fabric = MadeFabric(leaves=4, spines=3, hosts_per_leaf=3, peers=8)
    before = fabric.journal({spine(2): 0.2}, {}, {})
    for routes in fabric.routes.values():
        routes[:] = [[spine(0) if hop == spine(2) else hop for hop in route] for route in routes]
    after = b"".join(fabric.route_lines(made_journal.START_NS + 2 * made_journal.WINDOW_NS))
    _, verdict = report(tmp_path, journal=before + after, names=fabric.names())
    marked = [plane["boxes"][mark["box"]] for plane in verdict["fabric"]["planes"] for mark in plane["marks"]]
    assert [(box["name"], box["gone"]) for box in marked] == [("spine0-2", True)]


def test_a_port_that_is_not_where_the_file_has_it(tmp_path):
    fabric = MadeFabric(leaves=4, spines=2, hosts_per_leaf=3, peers=8)
    journal = fabric.journal({})
    page, _ = report(tmp_path, journal=journal, names=fabric.names() + "leaf0-0 n[0-2,7]:eth0\n")
    seen = evaluate(page, SURVEY)
    assert seen["ports"] == [["leaf0-2", "1 · miswiredn7 udp:eth0"]] and "leaf0-0" in seen["verdict"]


def test_no_fault_is_said_with_its_evidence_and_no_drawing_with_its_reason(tmp_path):
    fabric = MadeFabric(leaves=2, spines=2)
    windows = b"".join([*fabric.window_lines(0, {}), *fabric.window_lines(1, {})])
    seen = evaluate(report(tmp_path, journal=windows)[0], SURVEY)
    assert seen["order"][0] == "No fault was found" and "no route records" in seen["fabric"]
    assert "12 windows of probes on 6 edges between 4 ports" in seen["verdict"]

    gap = made_journal.line("gap", 1, node="n9", lacks="all", cause="no_answer", until_ns=1)
    assert "incomplete" in evaluate(report(tmp_path, journal=windows + gap)[0], SURVEY)["order"][0]
    page, _ = report(tmp_path, journal=windows, env=os.environ | {"TMPDIR": str(tmp_path / "none")})
    seen = evaluate(page, SURVEY)
    assert seen["order"][0] == "No verdict" and "TMPDIR" in seen["verdict"] and "Edges" in seen["order"]


def test_a_matrix_is_judged_and_drawn_on_a_saved_map(tmp_path):
    cell = json.loads(MATRIX.read_text())["cells"][0] | {
        "src_port": "udp:eth1", "dst_port": "udp:eth1", "paths": [], "sent": 100, "completed": 100}
    cells = [cell | {"src": f"n{a}", "dst": f"n{b}"} |
             ({"state": "lossy", "completed": 70, "lost_forward": 30 * (b == 5),
               "lost_backward": 30 * (a == 5)}
              if 5 in (a, b) else {}) for a in range(8) for b in range(8) if a != b]
    (path := tmp_path / "matrix.json").write_text(json.dumps({"cells": cells}))
    assert report(tmp_path, path)[1]["fabric"]["planes"] == []
    seen = evaluate(report(tmp_path, path, names=json.dumps(made_map(8, 1, 4)))[0], SURVEY)
    assert seen["faults"] == ["n5 udp:eth1 lost 10% of packets, inbound"]
    assert seen["ports"] == [["leaf1-1", "1 · ↓ 10% lostn5 udp:eth1"]]
    assert "no route confirms" in seen["fabric"]


def test_a_bad_fabric_file_is_refused(tmp_path):
    (names := tmp_path / "names").write_text("spine1 10.0.0.999\n")
    assert "names:1" in sonde("report", "-o", "-", "--fabric", names, MATRIX, status=2).stderr
    assert "is an input" in sonde("report", "-o", names, "--fabric", names, MATRIX, status=2).stderr
