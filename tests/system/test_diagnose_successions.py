# SPDX-License-Identifier: BSD-3-Clause
"""Made-up journals in which faults follow one another, and each edge's windows begin at a time of their own.

SONDE_WORLDS=N scores the first N worlds too.
"""

import collections
import json
import os
import re
from typing import NamedTuple

import pytest

from lab import made_journal
from lab.made_fabric import PATHS, MadeFabric
from lab.programs import sonde

WINDOW_S, EXCHANGES = 4, 10  # of a path in a window
LEAVES, SPINES, HOSTS_PER_LEAF = 4, 4, 4
OUT, IN = 1, 0  # any other number means both ways


class Fault(NamedTuple):
    kind: str
    at: tuple
    way: int
    loss_ratio: float  # 0 for a queue
    from_s: float
    until_s: float

    def lies_on(self, route):
        if self.kind == "link":
            hops = list(zip(route, route[1:]))
            return (self.way != IN and self.at in hops) or (self.way != OUT and self.at[::-1] in hops)
        if self.kind == "port":
            return (self.way != IN and route[0] == self.at) or (self.way != OUT and route[-1] == self.at)
        return self.at in route and len(route) > 3

    def is_at(self, names):
        """A port's fault is one of its pairs too, and a switch's one of its links."""
        own = {f"{role.replace('host', 'n')}{number}"
               for role, _, number in (self.at if self.kind == "link" else [self.at])}
        return own == names if self.kind == "link" else own <= names


def plant(chance):
    """Two episodes of one or two faults. Returns them, and when all is over."""
    faults, now_s = [], 8
    for _ in range(2):
        length_s = chance.choice((1.6, 3, 6, 10, 17))
        for _ in range(chance.choice((1, 1, 2))):
            kind = chance.choice(("link", "link", "link", "port", "port", "spine", "leaf"))
            leaf, spine = ("leaf", 0, chance.randrange(LEAVES)), ("spine", 0, chance.randrange(SPINES))
            ratio = chance.choice((1, 1, 0.2, 0.05)) if kind in ("link", "port") else 1
            host = "host", 0, chance.randrange(LEAVES * HOSTS_PER_LEAF)
            at = {"link": (leaf, spine), "port": host, "spine": spine, "leaf": leaf}[kind]
            faults.append(Fault(kind, at, chance.randrange(3), ratio, now_s + chance.random(),
                                now_s + length_s + 1))
        now_s += length_s + 7.5
    return faults, now_s


def path_counts(chance, faults_by_way, start_s):
    completed, lost, queued = EXCHANGES, [0, 0], 0
    for turn in range(EXCHANGES if any(faults_by_way) else 0):
        now_s, missing = start_s + turn * WINDOW_S / EXCHANGES, [0, 0]
        for way, faults in enumerate(faults_by_way):
            ratios = [fault.loss_ratio for fault in faults if fault.from_s < now_s < fault.until_s]
            queued += 0 in ratios
            if any(ratios) and missing[0] < 3:
                missing[way] = sum(chance.random() < max(ratios) for _ in range(3))
                lost[way] += missing[way]
        completed -= any(missing)
    median_ns = 15_000_000 if 2 * queued > EXCHANGES else 9000
    return {"sent": EXCHANGES, "completed": completed, "lost_forward": lost[0], "lost_backward": lost[1],
            "rtt_ns": {"min": 9000, "p50": median_ns, "p99": median_ns, "max": median_ns}}


def edge_lines(fabric, a, b, faults, length_s):
    first_s = fabric.chance.uniform(0, WINDOW_S)
    met = [[[fault for fault in faults
             if fault.lies_on([("host", 0, src), *fabric.routes[0, src, dst][path], ("host", 0, dst)])]
            for src, dst in ((a, b), (b, a))] for path in range(PATHS)]
    for start_s in (first_s + s for s in range(0, int(length_s) + WINDOW_S, WINDOW_S)):
        paths = [path_counts(fabric.chance, met[path], start_s + 0.05 * path) for path in range(PATHS)]
        begin_ns, end_ns = (made_journal.START_NS + round(s * 1e9) for s in (start_s, start_s + WINDOW_S))
        yield made_journal.line(
            "edge", end_ns, src=f"n{a}", dst=f"n{b}", src_port="udp:eth0", dst_port="udp:eth0",
            start_ns=begin_ns, end_ns=end_ns, t_ns=begin_ns, paths=paths,
            rtt_ns=sorted((path["rtt_ns"] for path in paths), key=lambda rtt: rtt["p50"])[PATHS // 2],
            **{key: sum(path[key] for path in paths) for key in paths[0] if key != "rtt_ns"})


def score(seed, folder, choose_faults=plant):
    """Returns the findings that are at no fault's place, and the faults that none names."""
    fabric = MadeFabric(LEAVES, SPINES, HOSTS_PER_LEAF, peers=3, seed=seed)
    lines = list(fabric.route_lines())
    faults, length_s = choose_faults(fabric.chance)
    for _, a, b in fabric.edges:
        lines += edge_lines(fabric, a, b, faults, length_s)
    (folder / "names").write_text(fabric.names(lambda role, _, number: f"{role}{number}"))
    told = sonde("diagnose", "--json", "--fabric", folder / "names", "-", input=b"".join(lines).decode(),
                 status=None).stdout
    wrong, missed = [], set(faults)
    for finding in json.loads(told)["faults"]:
        places = [*([] if finding["scope"] == "group" else [finding["summary"]]), *finding["alternatives"]]
        named = {fault for fault in faults for place in places
                 if fault.is_at(set(re.findall(r"\b(?:leaf|spine|n)\d+\b", place)))}
        missed -= named
        # Paths that cross a bad link are bad, though that does not say where.
        if not named and finding["scope"] != "path":
            wrong.append(finding["summary"])
    return wrong, missed, faults


@pytest.mark.parametrize("seed", [3, 39, 77, 86, 204, 248, 274])
def test_the_first_and_last_edges_to_show_a_fault_accuse_nothing_else(seed, tmp_path):
    assert score(seed, tmp_path)[0] == []


@pytest.mark.parametrize("seed", [0, 9, 54, 171, 216])
def test_a_short_outage_beside_another_fault_is_listed(seed, tmp_path):
    assert score(seed, tmp_path)[:2] == ([], set())


def test_a_links_short_queue_is_not_laid_on_a_group_of_hosts(tmp_path):
    queue = Fault("link", (("leaf", 0, 0), ("spine", 0, 0)), OUT, 0, 10, 12.3)
    assert score(23, tmp_path, lambda _: ([queue], 20))[0] == []


@pytest.mark.skipif("SONDE_WORLDS" not in os.environ, reason="SONDE_WORLDS is not set")
def test_random_worlds(tmp_path):
    counts = collections.Counter()
    for seed in range(int(os.environ["SONDE_WORLDS"])):
        counts.update(dict(zip(("wrong", "missed", "planted"), map(len, score(seed, tmp_path)))))
    print(dict(counts))
    assert counts["wrong"] <= counts["planted"] / 500 and counts["missed"] <= counts["planted"] / 20
