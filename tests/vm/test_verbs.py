# SPDX-License-Identifier: BSD-3-Clause
"""The verbs transport on Soft-RoCE: the real kernel and library, but no completion stamps."""

import pytest

from lab.edges import port_of, true_edge, wait_port
from lab.programs import run, wait_for

SLOW = ("--window", "1s", "--cadence", "10ms")
PATIENCE_S = 120


def start(fleet, ports, *arguments):
    daemons = fleet.on_loopback(2, *SLOW, *arguments, start=False)
    for daemon, port in zip(daemons, ports):
        daemon.arguments += ["--port", f"verbs:{port.device}:1"]
    return [daemon.start() for daemon in daemons]


@pytest.mark.parametrize("poll", ["sleep", "spin"])
def test_soft_roce_falls_back_and_says_so(fleet, soft_roce, poll):
    ports = soft_roce(2)
    near, _ = start(fleet, ports, "--poll", poll)
    true_edge(fleet, PATIENCE_S, stamps=("user",) * 4)
    port = port_of(near, f"verbs:{ports[0].device}:1")
    assert "no completion stamps" in port["note"]
    assert port["paths"] == 1


def test_a_demand_for_nic_stamps_fails_clearly(fleet, soft_roce):
    ports = soft_roce(1)
    daemon = start(fleet, ports + ports, "--stamps", "nic")[0]
    assert daemon.process.wait(PATIENCE_S) != 0
    assert f"demanded, but {ports[0].device} has no completion stamps" in daemon.log()


def test_a_device_that_is_removed_comes_back(fleet, soft_roce):
    ports = soft_roce(2)
    near, far = start(fleet, ports)
    name = f"verbs:{ports[1].device}:1"
    true_edge(fleet, PATIENCE_S)

    run("rdma", "link", "delete", ports[1].device, timeout=PATIENCE_S)
    wait_port(far, name, "down", f"no RDMA device {ports[1].device}", PATIENCE_S)
    run("rdma", "link", "add", ports[1].device, "type", "rxe", "netdev", ports[1].interface)
    wait_for("packets", lambda: port_of(far, name).get("counters", {}).get("rx_packets"), PATIENCE_S)
    true_edge(fleet, PATIENCE_S, since=len(near.records("edge", status="ok")))


def test_large_probes_fill_the_rdma_mtu(fleet, soft_roce):
    def counts(key):
        return [sum(path.get(key, (0, 0))[way] for edge in near.records("edge") for path in edge["paths"])
                for way in (0, 1)]

    # The narrow link lies between two bridges: Soft-RoCE spins for ever on what its own link refuses.
    ports = soft_roce(2)
    run("ip", "-batch", "-", input="\n".join([
        "link add annex up type bridge", "link add narrow0 up master fabric type veth peer name narrow1",
        "link set narrow1 master annex up",
        f"link set {ports[1].interface.replace('roce', 'leaf')} master annex"]))
    try:
        near, _ = start(fleet, ports)
        wait_for("large probes", lambda: all(counts("large_sent")), PATIENCE_S)
        assert counts("large_lost") == [0, 0]
        run("ip", "link", "set", "narrow0", "mtu", "1000")
        wait_for("losses", lambda: min(counts("large_lost")) >= 2, PATIENCE_S)
        assert not any(edge["lost_forward"] + edge["lost_backward"] for edge in near.records("edge"))
    finally:
        run("ip", "-batch", "-", input="link delete narrow0\nlink delete annex")
