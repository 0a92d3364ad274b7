# SPDX-License-Identifier: BSD-3-Clause
"""A matrix on real routers names what a live diagnosis does, and so does its saved file."""

import json
import os

import pytest

from lab.daemon import Fleet
from lab.fabric_faults import MappedFleet, black_hole, cut_leaf, dead_spine, lossy_uplink
from lab.fabrics import LeafSpine
from lab.network import Network

CASES = {
    "a lossy uplink": [lossy_uplink(1, 2, "up", 0.05)],
    "two lossy links": [lossy_uplink(0, 0, "down", 0.05), lossy_uplink(2, 2, "up", 0.05)],
    "an MTU black hole": [black_hole(0, 1)],
    "a dead spine": [dead_spine(1)],
    "a leaf cut off": [cut_leaf(2)],
}


@pytest.fixture(scope="module")
def mapped():
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    with Network() as network, Fleet() as fleet:
        yield MappedFleet(LeafSpine(network, leaves=3, spines=3, hosts_per_leaf=3), fleet)


@pytest.mark.parametrize("title", CASES)
def test_faults(mapped, title, tmp_path):
    saved = tmp_path / "matrix.json"
    try:
        for case in CASES[title]:
            case.inject(mapped.fabric)
        saved.write_text(mapped.asked.sonde("matrix", "--json", "--threshold", "100ms", status=1).stdout)
    finally:
        mapped.fabric.mend()
    faults = json.loads(saved.read_text())["faults"]
    for fault in faults:
        print(f"\n{title}: {fault['kind']}: {fault['summary']}: {fault['evidence']}")
    assert mapped.names(faults, CASES[title]), faults
    again = mapped.asked.sonde("diagnose", "--json", str(saved), status=1)
    assert json.loads(again.stdout)["faults"] == faults
