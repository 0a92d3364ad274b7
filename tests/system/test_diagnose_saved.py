# SPDX-License-Identifier: BSD-3-Clause
"""diagnose on made-up journals and matrices, whose faults are known."""

import itertools
import json

import pytest

from lab import made_journal
from lab.made_fabric import MadeFabric
from lab.programs import ROOT, sonde

SECOND_NS = 10**9
START_NS = 1_800_000_000 * SECOND_NS
WINDOW_S, CADENCE_S = 4, 0.1
NODES = "abcdef"
PORT = "udp:rail0"


def exchanges(times_s, src, dst, loss, chance):
    """`loss(sender, receiver, time_s)` is a packet's chance of being lost."""
    counts = {"sent": len(times_s), "completed": 0, "lost_forward": 0, "lost_backward": 0}
    for time_s in times_s:
        there = sum(chance.random() < loss(src, dst, time_s) for _ in range(3))
        back = sum(chance.random() < loss(dst, src, time_s) for _ in range(3)) if there < 3 else 0
        counts["lost_forward"] += there
        counts["lost_backward"] += back
        counts["completed"] += there + back == 0
    return counts


def journal(length_s, loss, chance, rtt_ns=lambda *_: 5000):
    """A full mesh. Each edge's windows begin at a time of their own."""
    for src, dst in itertools.combinations(NODES, 2):
        first_s = chance.uniform(0, WINDOW_S)
        for start_s in (first_s + WINDOW_S * number for number in range(length_s // WINDOW_S)):
            times_s = [start_s + CADENCE_S * number for number in range(round(WINDOW_S / CADENCE_S))]
            start_ns, rtt = START_NS + round(start_s * SECOND_NS), rtt_ns(src, dst, start_s)
            end_ns = start_ns + WINDOW_S * SECOND_NS
            yield {"type": "edge", "v": 1, "src": src, "dst": dst, "src_port": PORT, "dst_port": PORT,
                   "start_ns": start_ns, "end_ns": end_ns, "t_ns": end_ns, "logged_ns": end_ns,
                   "rtt_ns": dict.fromkeys(("min", "p50", "p99", "max"), rtt),
                   **exchanges(times_s, src, dst, loss, chance)}


def diagnose(*records):
    text = "".join(json.dumps(record) + "\n" for record in records)
    return json.loads(sonde("diagnose", "--json", "-", input=text, status=None).stdout)


def places(reply):
    return [(fault["kind"], fault["scope"], fault["node"], fault["peer"]) for fault in reply["faults"]]


def seconds(fault):
    return (fault["first_ns"] - START_NS) / SECOND_NS, (fault["last_ns"] - START_NS) / SECOND_NS


@pytest.mark.parametrize("parity", [0, 1])
def test_a_fault_in_every_second_window(chance, parity):
    records = list(journal(80, lambda *_: 0, chance))
    for record in [record for record in records if (record["src"], record["dst"]) == ("b", "c")][parity::2]:
        record.update(completed=30, lost_forward=11)
    assert places(diagnose(*records)) == [("lossy", "pair", "b", "c")]


def test_each_short_outage_of_a_port_is_one_fault(chance):
    outages = [(node, 20 + 30 * number + chance.uniform(0, 4), length_s)
               for number, (node, length_s) in enumerate([("a", 2), ("d", 1), ("a", 7), ("f", 0.6)] * 3)]

    def loss(sender, receiver, time_s):
        return any(node in (sender, receiver) and 0 <= time_s - from_s < length_s
                   for node, from_s, length_s in outages)

    reply = diagnose(*journal(400, loss, chance))
    assert places(reply) == [("dead", "port", node, None) for node, _, _ in outages]
    for fault, (_, from_s, length_s) in zip(reply["faults"], outages):
        assert fault["outage_ns"] / SECOND_NS == pytest.approx(length_s, abs=0.25)
        assert from_s - 2 * WINDOW_S < seconds(fault)[0] <= from_s + length_s and from_s < seconds(fault)[1]
    assert reply["unexplained"] == []


def test_a_port_that_keeps_dropping_is_one_fault_with_a_count(chance):
    def loss(sender, receiver, time_s):
        return "b" in (sender, receiver) and 10 <= time_s % 30 < 11

    reply = diagnose(*journal(200, loss, chance))
    assert places(reply) == [("dead", "port", "b", None)]
    fault = reply["faults"][0]
    assert fault["count"] == len(fault["episodes"]) == 7 and fault["when"].startswith("7 times from")
    assert fault["when"].endswith(" of cluster time")  # the journal has no wall record
    for number, episode in enumerate(fault["episodes"]):
        assert seconds(episode)[0] <= 30 * number + 11 and 30 * number + 10 <= seconds(episode)[1]


def test_loss_that_comes_back_has_each_of_its_episodes(chance):
    def loss(_, receiver, time_s):
        return 0.1 * (receiver == "e" and 20 <= time_s % 45 < 32)

    reply = diagnose(*journal(900, loss, chance))
    assert places(reply) == [("lossy", "port", "e", None)]
    fault = reply["faults"][0]
    assert fault["count"] == 20 and seconds(fault) == pytest.approx((20, 887), abs=8)
    assert [seconds(episode) for episode in fault["episodes"]] == [
        pytest.approx((45 * number + 20, 45 * number + 32), abs=8) for number in range(4, 20)]


def test_a_span_and_nodes_choose_among_a_journals_faults(chance, tmp_path):
    """The wall clock is 1,000 s behind cluster time."""
    def loss(sender, receiver, time_s):
        return any(node in (sender, receiver) and from_s <= time_s < from_s + 20
                   for node, from_s in (("a", 30), ("d", 130)))

    wall = {"type": "wall", "v": 1, "node": "a", "t_ns": 0, "wall_ns": START_NS - 1000 * SECOND_NS,
            "logged_ns": START_NS}
    path = tmp_path / "journal.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in [wall, *journal(200, loss, chance)]))
    wall_s = wall["wall_ns"] // SECOND_NS

    def chosen(*words):
        return json.loads(sonde("diagnose", "--json", path, *words, status=None).stdout)

    first, second = [("dead", "port", "a", None)], [("dead", "port", "d", None)]
    assert places(chosen()) == first + second
    assert places(chosen("--until", wall_s + 100)) == places(chosen("--nodes", "a,b")) == first
    assert places(chosen("--since", wall_s + 100)) == places(chosen("--nodes", "d")) == second
    assert places(chosen("--since", wall_s + 70, "--until", wall_s + 110)) == []
    assert places(chosen("--nodes", "b")) == []
    within = chosen("--since", wall_s + 35, "--until", wall_s + 45)
    assert places(within) == first and seconds(within["faults"][0]) == (35, 45)
    for words, complaint in ((["--since", wall_s + 300], "no probes in that span"),
                             (["--nodes", "z"], "no node z"), (["--since", "soon"], "--since"),
                             (["--since", "1h", "--until", "2h"], "later than")):
        assert complaint in sonde("diagnose", path, *words, status=2).stderr
    assert "sonde incidents" in sonde("diagnose", "--since", "1h", status=2).stderr


def test_the_journals_own_word_that_a_link_was_down(chance):
    def health(at_s, state, reason):
        return {"type": "health", "v": 1, "node": "c", "port": PORT, "t_ns": 0, "state": state,
                "reason": reason, "logged_ns": START_NS + at_s * SECOND_NS}

    reply = diagnose(*journal(60, lambda *_: 0, chance), health(21, "down", "its link is down"),
                     health(25, "healthy", None), health(40, "degraded", "lossy: c"))
    assert places(reply) == [("dead", "port", "c", None)]
    assert "its link is down" in reply["faults"][0]["evidence"]


@pytest.mark.parametrize("ratio", [0.005, 0.015, 0.05])
def test_a_lasting_fault_is_listed_once(chance, ratio):
    reply = diagnose(*journal(600, lambda _, receiver, time_s: ratio * (receiver == "e"), chance))
    assert places(reply) == [("lossy", "port", "e", None)]
    assert seconds(reply["faults"][0]) == pytest.approx((0, 600), abs=60)


def test_faint_loss_is_not_diluted_by_a_long_journal_and_hides_nothing(chance):
    def loss(sender, receiver, time_s):
        if (sender, receiver) == ("a", "f") and 1100 < time_s < 1160:
            return 0.4
        return 0.006 * (receiver == "f" and 1000 < time_s < 1400)

    reply = diagnose(*journal(3000, loss, chance))
    assert sorted(places(reply)) == [("lossy", "pair", "a", "f"), ("lossy", "port", "f", None)]
    assert seconds(reply["faults"][0]) == pytest.approx((1000, 1400), abs=60)


def test_a_delay_is_slow_and_losses_never_pass_the_packets(chance):
    def rtt_ns(src, dst, time_s):
        return 60_000_000 if "b" in (src, dst) and time_s > 15 else 5000

    records = list(journal(40, lambda *_: 0, chance, rtt_ns))
    records[-3].update(completed=39, lost_forward=1000)
    reply = diagnose(*records)
    assert places(reply)[0] == ("slow", "port", "b", None)
    assert [fault["evidence"][:10] for fault in reply["faults"][1:]] == ["120 of 120"]


@pytest.mark.parametrize("exchanges_on_path, windows, named", [(3, 1, False), (3, 3, True), (20, 1, True)])
def test_a_slow_path_needs_more_than_a_few_late_exchanges(chance, exchanges_on_path, windows, named):
    records = list(journal(40, lambda *_: 0, chance))
    on_edge = [record for record in records if (record["src"], record["dst"]) == ("b", "c")]
    for record in on_edge[4:][:windows]:
        record["paths"] = [
            {"sent": count, "completed": count, "rtt_ns": dict.fromkeys(("min", "p50", "p99", "max"), rtt_ns)}
            for count, rtt_ns in ((exchanges_on_path, 3_000_000), (40 - exchanges_on_path, 5000))]
    assert places(diagnose(*records)) == [("slow", "path", "b", "c")] * named


def test_exchanges_that_failed_do_not_make_a_delay_last(chance):
    """Just after an outage, two late exchanges can be a path's median."""
    records = list(journal(40, lambda *_: 0, chance))
    record = [record for record in records if (record["src"], record["dst"]) == ("b", "c")][4]
    record.update(completed=12, lost_forward=84, paths=[
        {"sent": 10, "completed": 3, "rtt_ns": dict.fromkeys(("min", "p50", "p99", "max"), rtt_ns)}
        for rtt_ns in (210_000, 5000, 5000, 5000)])
    assert [place[0] for place in places(diagnose(*records))] == ["dead"]


def test_the_two_short_outages_of_a_real_journal(test_data):
    done = sonde("diagnose", "--json", "--threshold", "500us",
                 test_data / "cases/journals/two-short-outages.jsonl.gz", status=1)
    faults = json.loads(done.stdout)["faults"]
    assert [(fault["scope"], fault["node"], fault["port"]) for fault in faults] == [
        ("port", "gpu02", PORT), ("port", "gpu03", PORT)]
    assert [round(fault["outage_ns"] / SECOND_NS) for fault in faults] == [2, 2]


def test_every_lossy_cell_of_a_matrix_is_explained_or_listed(chance, tmp_path):
    def loss(sender, receiver, _):
        return 0.2 * (receiver == "n1") + 0.01 * ("n5" in (sender, receiver))

    names = [f"n{number}" for number in range(12)]
    cells = [{"src": src, "dst": dst, "src_port": PORT, "dst_port": PORT, "state": "ok",
              **exchanges(range(100), src, dst, loss, chance)}
             for src, dst in itertools.permutations(names, 2)]
    cells[-1].update(completed=97, lost_forward=3)
    path = tmp_path / "matrix.json"
    path.write_text(json.dumps({"cells": cells}))
    reply = json.loads(sonde("diagnose", "--json", path, status=1).stdout)
    assert places(reply) == [("lossy", "port", "n1", None), ("lossy", "port", "n5", None)]
    assert [(edge["src"], edge["dst"]) for edge in reply["unexplained"]] == [("n11", "n10")]
    assert "unexplained, lossy: n11" in sonde("diagnose", path, status=1).stdout


def routed_journal(length_s, loss, chance, spine_of):
    """Hosts a and b are on leaf 0, c and d on leaf 1, and e and f on leaf 2. Each edge has eight paths.

    `loss(leaf, spine, time_s)` is that of a leaf's uplink, and `spine_of(sender, receiver, path, time_s)`
    chooses the route.
    """
    leaf = {node: number // 2 for number, node in enumerate(NODES)}.get

    def on_path(path):
        return lambda sender, receiver, time_s: leaf(sender) != leaf(receiver) and loss(
            leaf(sender), spine_of(sender, receiver, path, time_s), time_s)

    for record in journal(length_s, lambda *_: 0, chance):
        start_s = (record["start_ns"] - START_NS) / SECOND_NS
        paths = [exchanges([start_s] * 25, record["src"], record["dst"], on_path(path), chance)
                 for path in range(8)]
        yield {**record, "paths": paths, **{key: sum(path[key] for path in paths) for key in paths[0]}}
    for time_s, (src, dst) in itertools.product(range(0, length_s, 100), itertools.permutations(NODES, 2)):
        spines = [spine_of(src, dst, path, time_s) for path in range(8)]
        hops = [[f"10.0.{leaf(src)}.1", f"10.1.{leaf(src)}.{2 * spine}", f"10.1.{leaf(dst)}.{2 * spine + 1}"]
                for spine in spines]
        yield {"type": "route", "v": 1, "src": src, "dst": dst, "src_port": PORT, "dst_port": PORT, "t_ns": 0,
               "logged_ns": START_NS + time_s * SECOND_NS, "dst_udp_port": 7000,
               "src_address": f"10.2.0.{ord(src)}", "dst_address": f"10.2.0.{ord(dst)}",
               "paths": [{"src_udp_port": 4000 + path, "hops": route[:1] if leaf(src) == leaf(dst) else route}
                         for path, route in enumerate(hops)]}


@pytest.mark.parametrize("ratio", [0.001, 0.05, 1])
def test_a_link_is_named_by_the_routes_of_its_time(chance, ratio):
    spines = {flow: chance.randrange(3) for flow in itertools.product(NODES, NODES, range(8), (False, True))}

    def spine_of(sender, receiver, path, time_s):
        return spines[sender, receiver, path, time_s < 100]

    def loss(leaf, spine, time_s):
        return ratio * ((leaf, spine) == (1, 2) and 130 < time_s < 260)

    records = list(routed_journal(280, loss, chance, spine_of))
    fault, = diagnose(*records)["faults"]
    assert (fault["kind"], fault["scope"], fault["direction"], fault["addresses"]) == (
        "dead" if ratio == 1 else "lossy", "link", "out", ["10.1.1.5", "10.1.1.4"])
    assert seconds(fault) == pytest.approx((130, 260), abs=40 if ratio < 0.01 else 8)
    assert {flow["src"] for flow in fault["flows"]} <= set("cd") and fault["flows"]

    if ratio > 0.01:
        fault, = diagnose(*(record for record in records if record["type"] == "edge"))["faults"]
        assert (fault["scope"], fault["certain"]) == ("group", False)
        assert {member["node"] for member in fault["members"]} >= set("cd")


@pytest.mark.parametrize("lull_s", [10, 11, 12])
def test_the_end_of_a_links_outage_and_the_start_of_its_next_are_no_fault(chance, lull_s):
    spines = {flow: chance.randrange(3) for flow in itertools.product(NODES, NODES, range(8))}

    def loss(leaf, spine, time_s):
        return (leaf, spine) == (1, 2) and (20 < time_s < 40 or 40 + lull_s < time_s < 70)

    reply = diagnose(*routed_journal(90, loss, chance, lambda *flow: spines[flow[:3]]))
    assert {(fault["kind"], fault["scope"]) for fault in reply["faults"]} == {("dead", "link")}


def test_the_routes_of_restarted_daemons_count_at_once(chance):
    spines = {flow: chance.randrange(3) for flow in itertools.product(NODES, NODES, range(8), (False, True))}
    records = list(routed_journal(
        120, lambda leaf, spine, time_s: 0.3 * ((leaf, spine) == (1, 2) and 100 <= time_s < 108), chance,
        lambda sender, receiver, path, time_s: spines[sender, receiver, path, time_s < 100]))
    routes = [record for record in records if record["type"] == "route"]
    repeated = [{**record, "logged_ns": START_NS + 97 * SECOND_NS} for record in routes[:len(routes) // 2]]
    for record in routes[len(routes) // 2:]:
        record.update(dst_udp_port=7001, logged_ns=START_NS + 99 * SECOND_NS)
    assert [(fault["scope"], fault["addresses"]) for fault in diagnose(*records, *repeated)["faults"]] == [
        ("link", ["10.1.1.5", "10.1.1.4"])]


def test_loss_under_a_raised_limit_is_no_fault_however_much_adds_up(chance):
    records = list(routed_journal(40, lambda leaf, *_: 0.08 * (leaf == 0), chance, lambda *_: 0))
    text = "".join(json.dumps(record) + "\n" for record in records if record["type"] == "edge")
    assert "dead" not in sonde("diagnose", "-", input=text, status=1).stdout
    sonde("diagnose", "--max-loss", "0.2", "-", input=text, status=0)


def test_a_bad_route_record_is_refused_with_its_line(chance):
    records = list(routed_journal(4, lambda *_: 0, chance, lambda *_: 0))
    records[-1]["paths"][0]["hops"] = ["nowhere"]
    text = "".join(json.dumps(record) + "\n" for record in records)
    assert f":{len(records)}: " in sonde("diagnose", "-", input=text, status=2).stderr


def test_a_fabric_file_names_a_journals_switches(tmp_path):
    fabric, names = MadeFabric(leaves=4, spines=4, hosts_per_leaf=3, peers=8), tmp_path / "names"
    bad = {(("spine", 0, 2), ("leaf", 0, 1)): 0.03}
    journal = fabric.journal({}, bad, bad, {}).decode()
    names.write_text(fabric.names())
    told = sonde("diagnose", "--json", "--fabric", names, "-", input=journal, status=1).stdout
    assert [(fault["from"], fault["to"]) for fault in json.loads(told)["faults"]] == [("spine0-2", "leaf0-1")]

    for words, complaint in (([names], "give it to sonded"),
                             ([names, ROOT / "tests/compat/0.1.0/matrix.json"], "leave out --fabric"),
                             ([tmp_path / "absent", "-"], "absent")):
        assert complaint in sonde("diagnose", "--fabric", *words, input=journal, status=2).stderr


def kinds_of(journal, status=1):
    told = sonde("diagnose", "--json", "-", input=journal.decode(), status=status).stdout
    return sorted((fault["kind"], fault["summary"]) for fault in json.loads(told)["faults"])


def edge_line(src, dst, begin_s, end_s, **counts):
    begin_ns, end_ns = (START_NS + round(s * SECOND_NS) for s in (begin_s, end_s))
    return made_journal.line("edge", end_ns, src=src, dst=dst, src_port=PORT, dst_port=PORT,
                             start_ns=begin_ns, end_ns=end_ns, t_ns=begin_ns, **counts)


@pytest.mark.parametrize("in_good_order", [True, False])
def test_a_host_that_stops_is_a_fault_only_if_it_dies(in_good_order):
    """Host a stops after 13 s, and the others probe it for two seconds more."""
    lines = []
    for src, dst in itertools.permutations("abcd", 2):
        lines += [edge_line(src, dst, s, s + 4, sent=120, completed=120) for s in (0, 4, 8)]
        if dst == "a":
            lines.append(edge_line(src, dst, 12, 15, sent=90, completed=30, unconfirmed=60))
        elif src != "a":
            lines.append(edge_line(src, dst, 12, 16, sent=120, completed=120))
        elif in_good_order:
            lines.append(edge_line(src, dst, 12, 13, sent=30, completed=30))
    assert kinds_of(b"".join(lines), int(not in_good_order)) == [("stalled", "host a")] * (not in_good_order)


def test_a_host_that_is_paused_makes_no_dead_pair():
    """Host a is paused from 12 to 22 s. Its window of the edge to c ends with what it sent before."""
    lines = [edge_line(src, dst, s, s + 4, sent=80, completed=80)
             for src, dst in ("bc", "cd", "db") for s in range(0, 40, 4)]
    for src, first_s in (("b", 0), ("d", 2)):
        for s in range(first_s, 40, 4):
            missed = 20 * len(set(range(s, s + 4)) & set(range(12, 22)))
            dropped = missed * (s >= 14)
            lines.append(edge_line(src, "a", s, s + 4, sent=80, completed=80 - missed,
                                   unconfirmed=missed - dropped, dropped_forward=3 * dropped))
    for s in (3, 7, 11, 19, 23, 27, 31):
        sent = 20 if s in (11, 19) else 80
        lines.append(edge_line("a", "c", s, s + 4, sent=sent, completed=sent))
    assert {summary for _, summary in kinds_of(b"".join(lines))} == {"host a"}


def test_a_lossy_link_is_not_called_dead_for_another_links_outage():
    fabric = MadeFabric(leaves=2, spines=3, hosts_per_leaf=5, peers=8)
    lossy, dead = (("spine", 0, 0), ("leaf", 0, 0)), (("leaf", 0, 1), ("spine", 0, 2))
    lines = []
    for text in fabric.journal({}, *[{lossy: 0.01, dead: 1}] * 3, {}).splitlines():
        record = json.loads(text)
        if record["type"] == "edge":
            for path in record["paths"]:
                path["completed"] = max(path["completed"], 0)
            record["completed"] = sum(path["completed"] for path in record["paths"])
        lines.append(json.dumps(record).encode() + b"\n")
    assert [kind for kind, _ in kinds_of(b"".join(lines))] == ["dead", "lossy"]


def test_a_lossy_link_is_not_hidden_by_its_spines_later_fault():
    fabric, spine = MadeFabric(leaves=4, spines=4, hosts_per_leaf=3, peers=8), ("spine", 0, 0)
    journal = fabric.journal({}, *[{(("leaf", 0, 2), spine): 0.03}] * 7, {spine: 0.1}, {})
    assert [summary.split()[0] for _, summary in kinds_of(journal)] == ["link", "switch"]


def test_flows_that_left_a_link_for_a_lossy_one_do_not_accuse_it():
    fabric = MadeFabric(leaves=4, spines=4, hosts_per_leaf=3, peers=8)
    leaf, lossy, sound = ("leaf", 0, 2), ("spine", 0, 0), ("spine", 0, 1)
    records = [json.loads(text) for text in fabric.route_lines()]
    for record in records:
        record["changed_paths"] = [0]
    moving = [route for routes in fabric.routes.values() for route in routes if route[:2] == [leaf, sound]]
    for route in moving[::3]:
        route[1] = lossy
    journal = b"".join([*(json.dumps(record).encode() + b"\n" for record in records),
                        *(text for window in range(3)
                          for text in fabric.window_lines(window, {(leaf, lossy): 0.03}))])
    told = sonde("diagnose", "--json", "-", input=journal.decode(), status=1).stdout
    fault, = json.loads(told)["faults"]
    assert (fault["scope"], round(fault["loss_ratio"], 2)) == ("link", 0.03)


def path_counts(sent, lost_forward=0, lost_backward=0):
    """An edge record's fields, for eight paths that are alike."""
    path = {"sent": sent, "completed": sent - lost_forward - lost_backward, "lost_forward": lost_forward,
            "lost_backward": lost_backward}
    return {**{key: 8 * count for key, count in path.items()}, "paths": [path] * 8}


@pytest.mark.parametrize("early, late", [(0, 20), (3, 20)])
def test_a_short_loss_is_the_ports_though_one_edge_dilutes_it(early, late):
    """Host c is starved until its loss ends, and then fills the rest of the window with probes."""
    lines = []
    for s in range(0, 20, 4):
        from_a, from_b = {4: (early, early), 8: (late, 90)}.get(s, (0, 0))
        lines += [edge_line("a", "b", s, s + 4, **path_counts(600)),
                  edge_line("b", "c", s, s + 4, **path_counts(300 if s == 4 else 600, from_b)),
                  edge_line("c", "a", s, s + 4, **path_counts(300 if s == 4 else 600, 0, from_a))]
    assert kinds_of(b"".join(lines)) == [("lossy", f"c {PORT}, inbound")]


def staggered_journal(seed, length_s, drops, large_only=False):
    """Each edge's windows begin at a time of their own. `drops(route, time_s)` gets hosts and switches."""
    fabric = MadeFabric(leaves=4, spines=4, hosts_per_leaf=4, peers=3, seed=seed)
    lines = list(fabric.route_lines())

    def on_path(a, b, path, start_s):
        there, back = ([("host", 0, src), *fabric.routes[0, src, dst][path], ("host", 0, dst)]
                       for src, dst in ((a, b), (b, a)))
        times_s = [start_s + 0.4 * turn + 0.05 * path for turn in range(10)]
        if large_only:
            lost = [sum(drops(route, s) for s in times_s[3::3]) for route in (there, back)]
            return {"sent": 10, "completed": 10, "lost_forward": 0, "lost_backward": 0, "large_lost": lost,
                    "large_sent": [max(*lost, fabric.chance.randrange(2))] * 2}
        failed = sum(drops(there, s) for s in times_s)
        return {"sent": 10, "completed": 10 - failed, "lost_forward": 3 * failed, "lost_backward": 0}

    for _, a, b in fabric.edges:
        first_s = fabric.chance.uniform(0, WINDOW_S)
        for start_s in (first_s + s for s in range(0, length_s, WINDOW_S)):
            paths = [on_path(a, b, path, start_s) for path in range(8)]
            begin_ns, end_ns = (made_journal.START_NS + round(s * SECOND_NS) for s in (start_s, start_s + 4))
            lines.append(made_journal.line(
                "edge", end_ns, src=f"n{a}", dst=f"n{b}", src_port="udp:eth0", dst_port="udp:eth0",
                start_ns=begin_ns, end_ns=end_ns, t_ns=begin_ns, paths=paths,
                **{key: sum(path[key] for path in paths) for key in paths[0] if "large" not in key}))
    return b"".join(lines)


def low_mtu(route, time_s):
    return time_s > 10 and ("leaf", 0, 0) in route and ("spine", 0, 0) in route


def two_outages(route, time_s):
    """A port's, and soon after that of a leaf's uplinks."""
    return (("host", 0, 5) in route and 10 < time_s < 12) or (
        ("leaf", 0, 0) in route and len(route) > 3 and time_s > 18)


def test_the_first_flows_to_show_a_links_fault_do_not_accuse_their_next_link():
    assert kinds_of(staggered_journal(9, 24, low_mtu, large_only=True)) == [
        ("mtu", "link leaf-10.128.0.0 <-> spine-10.128.0.9")]


def test_four_faults_of_real_daemons_are_listed_and_none_of_their_fringes():
    """From a soak: two links of one spine at once, then a cut leaf, and a port. Offsets are left out."""
    told = sonde("diagnose", "--json", ROOT / "tests/fixtures/four-faults.jsonl.zst", status=1).stdout
    assert [fault["summary"] for fault in json.loads(told)["faults"]] == [
        "link leaf-10.79.1.1 <-> spine-10.79.0.4", "link leaf-10.79.2.1 <-> spine-10.79.0.4",
        "switch leaf-10.79.2.1, both ways", "n2 udp:eth1, both ways"]


@pytest.mark.parametrize("seed", [3, 13, 48])
def test_the_end_of_one_outage_and_the_start_of_another_are_no_group(seed):
    assert kinds_of(staggered_journal(seed, 32, two_outages)) == [
        ("dead", "n5 udp:eth0, both ways"), ("dead", "switch leaf-10.128.0.0, both ways")]
