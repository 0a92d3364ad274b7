# SPDX-License-Identifier: BSD-3-Clause
"""sonde-pktgen against a real daemon."""

import json

import pytest

from lab.pktgen import memif_reflector, pktgen, report
from lab.programs import wait_for

NULL = ["--port", "dpdk:net_null0"]


def counts(daemon):
    port = daemon.telemetry()["ports"][0]
    return {**{name.removeprefix("rx_"): count for name, count in port["counters"].items()},
            **port["drops"]}


def test_probes_are_answered_and_floods_are_valid(fleet):
    daemon, aim = memif_reflector(fleet, "--poll", "sleep")
    probed = report(*aim, "--count", 300, "--paths", 4)
    assert (probed["sent_packets"], probed["exchanges"]) == (300, 100)
    assert probed["completed"] > 0 and 0 < probed["rtt_ns"]["min"] <= probed["rtt_ns"]["p50"]
    assert probed["elapsed_ns"] >= 99 * 300_000
    before = counts(daemon)
    table = pktgen(*aim, "--mode", "flood", "--count", 300, "--rate", 0).stdout.splitlines()
    assert table[0].split()[:2] == ["TIME", "SENT"] and table[1].split()[2] == "300"
    wait_for("the flood", lambda: counts(daemon)["packets"] == before["packets"] + 300)
    assert not any(counts(daemon)[drop] for drop in ("bad_mac", "duplicate", "unknown_session"))


def test_dpdks_own_memif_driver_understands_the_daemons_rings(fleet):
    _, aim = memif_reflector(fleet, "--poll", "sleep", client=",zero-copy=yes")
    probed = report(*aim, "--count", 3 * 1000, "--rate", 30000, "--eal-args=--single-file-segments")
    assert probed["exchanges"] + probed["refused_triplets"] == 1000 and probed["completed"] > 0


def test_a_triplet_that_the_queue_refused_is_no_exchange(fleet):
    _, aim = memif_reflector(fleet, "--poll", "sleep", client=",rsize=4")
    # With 16 slots for 40 peers, it may be that none is completed.
    probed = json.loads(pktgen(*aim, "--peers", 40, "--count", 3 * 80, "--rate", 0, "--json",
                               status=None).stdout)
    assert probed["completed"] <= probed["exchanges"] <= probed["sent_packets"] // 3 < 80
    assert probed["exchanges"] + probed["refused_triplets"] == 80


def test_each_peer_that_it_plays_has_an_edge_and_a_share(fleet):
    daemon, aim = memif_reflector(fleet, "--poll", "sleep")
    assert report(*aim, "--peers", 40, "--count", 3 * 90)["exchanges"] == 90
    assert report(*aim, "--peers", 40, "--count", 3 * 7)["exchanges"] == 7
    before = counts(daemon)
    flooded = report(*aim, "--mode", "flood", "--peers", 1024, "--count", 3 * 2048, "--rate", 30000)
    wait_for("the flood", lambda: counts(daemon)["packets"] == before["packets"] + 3 * 2048)
    assert flooded["returned_packets"] > 0
    assert not any(counts(daemon)[drop] for drop in ("bad_mac", "duplicate", "unknown_session"))


def test_each_malformed_frame_is_counted_under_its_reason(fleet):
    daemon, aim = memif_reflector(fleet, "--poll", "sleep")
    sent = {row["kind"]: row["sent_packets"]
            for row in report(*aim, "--mode", "malformed", "--count", 13 * 5 + 4)["kinds"]}
    assert len(sent) == 13 and sum(sent.values()) == 69
    wait_for(f"counts of {sent}", lambda: {kind: counts(daemon)[kind] for kind in sent} == sent)
    assert report(*aim, "--count", 30)["exchanges"] == 10


def test_cross_traffic_keeps_to_its_count_and_rate(network):
    a, b = network.pair()
    b.nft("table ip t { chain c { type filter hook input priority 0;"
          " udp dport 5000 udp length 1008 counter drop; }; }")
    sent = report("--mode", "cross", "--port", "dpdk:net_af_packet0,iface=eth0", "--to",
                  f"{b.address}:5000", "--size", 1000, "--rate", 5000, "--count", 500, host=a)
    assert sent["sent_packets"] == 500 and sent["elapsed_ns"] >= 499 * 200_000
    wait_for("500 datagrams", lambda: "packets 500 " in b.run("nft", "list", "ruleset").stdout)


def test_a_silent_target_is_named(fleet):
    daemon, aim = memif_reflector(fleet)
    daemon.kill()
    failed = pktgen(*aim, "--timeout", "100ms", status=1)
    assert "cannot reach n0: the node does not answer" in failed.stderr and failed.stdout == ""


@pytest.mark.parametrize("words, complaint", [
    ([], "give a --port"),
    (NULL, "--target NODE or --to"),
    ([*NULL, "--to", "10.0.0.1"], "needs a node"),
    ([*NULL, "--mode", "cross", "--to", "10.0.0.1:0"], "is not like"),
    ([*NULL, "--mode", "malformed", "--to", "10.0.0.1", "--kinds", "bad_mac"], "needs a session"),
    ([*NULL, "--mode", "malformed", "--to", "10.0.0.1", "--kinds", "bent"], "not one of not_ours,"),
    ([*NULL, "--target", "a", "--nodes", "a=127.0.0.1"], '--name "pktgen" is not in --nodes'),
    (["--port", "udp:lo", "--mode", "cross", "--to", "127.0.0.1"], "not a DPDK port"),
])
def test_wrong_usage_is_named(words, complaint):
    assert complaint in pktgen(*words, status=2).stderr
