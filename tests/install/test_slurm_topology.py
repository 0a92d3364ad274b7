# SPDX-License-Identifier: BSD-3-Clause
"""A real slurmctld reads what `sonde map --format slurm` writes."""

import json

from lab.fabrics import LeafSpine
from lab.made_map import made_map
from lab.programs import sonde, wait_for
from lab.sandbox import Sandbox
from lab.unpack import unpack

SLURM_CONF = """
ClusterName=test
SlurmctldHost=head(127.0.0.1)
SlurmUser=root
StateSaveLocation=/run/slurm
SlurmctldLogFile=/run/slurm/log
TopologyPlugin=topology/tree
SelectType=select/cons_tres
NodeName=n[0-{last}] NodeAddr=127.0.0.1 Port=[7000-{last_port}]
PartitionName=all Nodes=ALL Default=YES
"""


def as_slurm_reads(topology, hosts):
    """Each switch's level and nodes."""
    with Sandbox(unpack("slurm", ["slurmctld", "slurmd"])) as sandbox:
        sandbox.sh("""hostname head; mkdir -p /etc/slurm /run/munge /run/slurm; ldconfig
                      ip address add 192.0.2.1/32 dev lo  # or getaddrinfo() gives no IPv4 address
                      mungekey --keyfile /run/munge/key
                      munged --force --key-file /run/munge/key --log-file /run/munge/log \
                          --seed-file /run/munge/seed""")
        sandbox.path("/etc/slurm/slurm.conf").write_text(
            SLURM_CONF.format(last=hosts - 1, last_port=6999 + hosts))
        sandbox.path("/etc/hosts").write_text("127.0.0.1 localhost head\n")
        sandbox.path("/etc/slurm/topology.conf").write_text(topology)
        sandbox.start("exec slurmctld-wlm -D 2>/dev/null")
        try:
            shown = wait_for("slurmctld", lambda: sandbox.sh("scontrol show topology || true"), 60)
        finally:
            print(log := sandbox.sh("cat /run/slurm/log"))
    assert not [line for line in log.lower().splitlines()
                if ("error" in line or "warning" in line) and ("topology" in line or "switch" in line)]
    switches = [dict(word.split("=") for word in line.split()) for line in shown.splitlines()]
    return sorted((int(one["Level"]), one["Nodes"]) for one in switches)


def test_two_rails_of_real_routers(network, fleet):
    fabric = LeafSpine(network, leaves=3, spines=2, hosts_per_leaf=2, rails=2, ipv6=True)
    daemon = fleet.on_hosts(fabric.hosts, *fabric.ports)[0]
    wait_for("map", lambda: len(daemon.query("map").get("links", [])) == 24, interval=0.5)
    assert as_slurm_reads(daemon.sonde("map", "--format", "slurm").stdout, 6) == [
        (0, "n[0-1]"), (0, "n[2-3]"), (0, "n[4-5]"), (1, "n[0-5]")]


def test_three_tiers_with_an_unplaced_host(tmp_path):
    fabric = made_map(512, rails=8, hosts_per_leaf=32, pods=4)
    fabric["ports"].append({"node": "n512", "port": "udp:eth1"})
    (tmp_path / "map").write_text(json.dumps(fabric))
    assert as_slurm_reads(sonde("map", tmp_path / "map", "--format", "slurm").stdout, 513) == sorted([
        *((0, f"n[{first}-{first + 31}]") for first in range(0, 512, 32)), (0, "n512"),
        *((1, f"n[{first}-{first + 127}]") for first in range(0, 512, 128)),
        (2, "n[0-511]"), (3, "n[0-512]")])
