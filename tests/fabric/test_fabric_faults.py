# SPDX-License-Identifier: BSD-3-Clause
"""Each fault of a fabric of real routers is one finding within 20 s, and clears within a minute.

The cases follow one another on one fleet, so each also has the last ones in its history. Every call is
scored, from a fault's start until after its mending: none may name a sound part.
"""

import contextlib
import os
import time

import pytest

from lab import starvation
from lab.daemon import Fleet
from lab.fabric_faults import (MappedFleet, black_hole, congested_uplink, cut_leaf, dead_spine, lossy_uplink,
                               swapped_cables)
from lab.fabrics import LeafSpine
from lab.network import Network
from lab.programs import wait_for

STAYS_S = 6
CASES = {
    "an uplink loses 2% one way": [lossy_uplink(1, 2, "up")],
    "an uplink loses 2% both ways": [lossy_uplink(2, 0, "both")],
    "a congested uplink": [congested_uplink(3, 1)],
    "a dead spine": [dead_spine(3)],
    "a leaf cut off": [cut_leaf(2)],
    "an MTU black hole": [black_hole(0, 1)],
    "two lossy uplinks of one spine": [lossy_uplink(0, 2, "down"), lossy_uplink(3, 2, "up")],
    "a dead spine and a lossy uplink": [dead_spine(0), lossy_uplink(1, 3, "down")],
    "a congested uplink and an MTU black hole": [congested_uplink(0, 0), black_hole(2, 3)],
}


@contextlib.contextmanager
def dozen_hosts(**options):
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    with Network() as network, Fleet() as fleet:
        yield MappedFleet(LeafSpine(network, leaves=4, spines=4, hosts_per_leaf=3, **options), fleet)


def try_cases(mapped, title, cases):
    print(f"\n{title}")
    try:
        named_s, named = mapped.name(*cases)
        ids, until = {fault["id"] for fault in named}, time.monotonic() + STAYS_S
        for fault in named:
            print(f"      {fault['evidence']}")
        while time.monotonic() < until:
            faults = mapped.faults()
            assert mapped.names(faults, cases) and {fault["id"] for fault in faults} == ids, faults
            time.sleep(0.5)
    finally:
        cleared_s = mapped.clear()
    print(f"  named in {named_s:.1f} s, cleared in {cleared_s:.1f} s: {title}")


class TestOneRail:
    @pytest.fixture(scope="class")
    def mapped(self):
        with dozen_hosts() as made:
            yield made

    @pytest.mark.parametrize("title", CASES)
    def test_faults(self, mapped, title):
        try_cases(mapped, title, CASES[title])

    def test_a_lossy_uplink_above_a_starved_host(self, mapped):
        starved = mapped.daemons[10]
        with starvation.mostly_stopped(starved):
            wait_for("overload", lambda: any(
                (fault["kind"], fault["node"]) == ("overloaded", starved.name)
                for fault in mapped.asked.query("diagnose")["faults"]), interval=0.5)
            try_cases(mapped, "a lossy uplink above a starved host", [lossy_uplink(3, 0, "up")])

    def test_nothing_comes_back(self, mapped):
        """The longest span still holds the last faults."""
        until = time.monotonic() + 60
        while time.monotonic() < until:
            assert mapped.faults() == []
            time.sleep(0.5)


class TestThreeRails:
    @pytest.fixture(scope="class")
    def mapped(self):
        with dozen_hosts(rails=3, shared_spines=True) as made:
            yield made

    @pytest.mark.parametrize("host, readdress", [(4, False), (8, True)])
    def test_swapped_cables(self, mapped, host, readdress):
        try_cases(mapped, f"swapped cables, {'with new' if readdress else 'keeping their'} addresses",
                  [swapped_cables(host, readdress)])


def test_routes_that_are_stale_after_a_withdrawal_accuse_no_sound_link():
    with dozen_hosts() as mapped:
        mapped.fabric.route_over(2, [0, 1, 2])
        try_cases(mapped, "a lossy uplink beside a withdrawn one", [lossy_uplink(2, 0, "up", 0.03)])


def test_an_uplink_that_was_never_traced_is_the_alternative_to_its_leaf():
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    with Network() as network, Fleet() as fleet:
        fabric = LeafSpine(network, leaves=4, spines=4, hosts_per_leaf=3)
        fabric.lose(1, 2, 1, "both")
        asked = fleet.on_hosts(fabric.hosts, *fabric.ports)[1]
        wait_for("the uplink", lambda: [
            (fault["summary"], fault["alternatives"]) for fault in asked.query("diagnose")["faults"]
            if fault["kind"] != "overloaded"
        ] == [("some paths through switch leaf-10.79.1.1", ["link leaf-10.79.1.1 - spine-10.79.0.4"])],
            interval=0.5)
        until = time.monotonic() + 20
        while time.monotonic() < until:
            assert "link" not in [fault["scope"] for fault in asked.query("diagnose")["faults"]]
            time.sleep(0.5)
        assert " down" not in asked.sonde("place", "--hosts", "12", status=None).stderr
