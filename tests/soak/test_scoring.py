# SPDX-License-Identifier: BSD-3-Clause
"""The soak's own rules and faults: what they must let pass, and what they must not."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from lab.fabrics import LeafSpine
from lab.programs import wait_for
from soak import footprint
from soak.blame import Blame
from soak.cluster import CONTROL, raw_ns
from soak.findings import Findings
from soak.truth import Damage, Episode, Truth

# Sends until its input ends, and says how many.
STREAM = """
import select, socket, sys
stream, count = socket.socket(socket.AF_INET, socket.SOCK_DGRAM), 0
while count < 60000 and not select.select([sys.stdin], [], [], 0.001)[0]:
    count += stream.sendto(b"x", (sys.argv[1], 7001))
print(count)
"""


def test_hosts_that_are_cut_off_may_name_some_paths_through_a_dead_links_leaf():
    truth, episode = Truth(), Episode({})
    truth.episodes.append(episode)
    episode.damage.append(Damage("dead", frozenset({"leaf", "spine"}), 1, 0))
    blame = Blame(SimpleNamespace(addresses={"leaf": ["10.0.0.1"], "other": ["10.0.1.1"]}), truth)

    def is_founded(summary):
        return blame.is_founded({"kind": "dead", "scope": "switch", "summary": summary, "certain": False,
                                 "node": None, "peer": None, "addresses": [], "alternatives": []},
                                raw_ns(), raw_ns())

    assert not is_founded("some paths through switch leaf-10.0.0.1")
    episode.cuts.append((CONTROL, {"n0"}))
    assert is_founded("some paths through switch leaf-10.0.0.1")
    assert not is_founded("some paths through switch leaf-10.0.1.1")
    assert not is_founded("switch leaf-10.0.0.1")


def test_only_unconfirmed_exchanges_under_a_control_fault_excuse_uncounted_drops():
    episode = Episode({})
    episode.dropped = 100
    assert [lost for lost in range(200) if episode.fits_losses(lost, 2)] == [100]
    episode.cuts.append((CONTROL, {"n0"}))
    assert [lost for lost in range(200) if episode.fits_losses(lost, 0)] == [100]
    assert [lost for lost in range(200) if episode.fits_losses(lost, 2)] == list(range(90, 101))


@pytest.mark.parametrize("series_kib, reference_from, passes", [
    ([16612, 16816, 18588, 19528, 22724, 21180, 20328, 20304], 2, True),
    ([15424, 16764, 18768, 19612, 19596, 19548, 21088], 2, True),
    ([15424, 16764, 18768, 19612, 19596, 19548, 21088], 0, False),
    ([15424, 16764, 18768, 19612, 19596, 19548, 21088], 99, False),
    (range(16000, 24000, 500), 2, False)])
def test_memory_may_rise_for_a_moment_or_by_a_takeover(monkeypatch, series_kib, reference_from, passes):
    daemon, findings = SimpleNamespace(name="n0", process=SimpleNamespace(pid=os.getpid())), Findings()
    footprints, readings = footprint.Footprints(SimpleNamespace(daemons=[daemon]), findings), iter(series_kib)
    monkeypatch.setattr(footprint, "WARM_NS", -10**9)
    monkeypatch.setattr(footprint, "memory_kib", lambda _: next(readings))
    for number in range(len(series_kib)):
        footprints.take(daemon if number >= reference_from else None)
    footprints.check()
    assert (not findings.failures["memory"]) == passes


def test_a_congested_link_loses_nothing_as_it_is_mended(network):
    fabric = LeafSpine(network, 2, 1, 1)
    dropper = fabric.droppers[fabric.leaves[1]]
    fabric.congest(0, 0)
    # mend() would take away a rule that was added to the dropper's own chain.
    fabric.leaves[1].nft(f"add chain {dropper.table} tally {{ type filter hook forward priority 1; }}; "
                         f"add rule {dropper.table} tally udp dport 7001 jump discard")
    command = [*fabric.hosts[0].prefix, sys.executable, "-c", STREAM, fabric.address(1, 1, 2)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stream:
        wait_for("the stream", lambda: dropper.count() > 300)
        fabric.mend()
        sent = int(stream.communicate()[0])
    # One may still arrive at the moment when the queue goes.
    wait_for("the stream's last packets", lambda: dropper.count() >= sent - 1, 2)
