# SPDX-License-Identifier: BSD-3-Clause
"""A real slurmctld and six slurmd over two routed rails, with Sonde's topology and its prologs."""

import json
import os
import shutil

import pytest

from lab.fabrics import LeafSpine
from lab.network import Network
from lab.programs import BUILD, ROOT, wait_for
from lab.sandbox import Sandbox
from lab.slurm_cluster import set_up_slurm
from lab.unpack import unpack

# In the order of the cabling, which the names do not give away: each leaf has two of them.
NAMES = ["gpu1", "gpu4", "gpu2", "gpu5", "gpu3", "gpu6"]
LEAVES = [set(NAMES[first:first + 2]) for first in range(0, len(NAMES), 2)]
SCRIPTS = "/usr/local/lib/sonde"

SLURM_CONF = """
SlurmctldHost=gpu1
SlurmctldLogFile=/var/log/slurmctld.log
SlurmdLogFile=/var/log/slurmd-%n.log
TopologyPlugin=topology/tree
NodeName=gpu[1-6] CPUs=2 Gres=gpu:4
"""

pytestmark = [pytest.mark.skipif(os.geteuid() != 0, reason="namespaces need root"),
              pytest.mark.skipif(not shutil.which("jq"), reason="the scripts need jq")]


class Cluster:
    def __init__(self, sandbox, network):
        self.fabric = LeafSpine(network, leaves=3, spines=2, hosts_per_leaf=2, rails=2)
        hosts = dict(zip(NAMES, self.fabric.hosts))
        sandbox.sh(f"mkdir -p {SCRIPTS}; mkdir -m 777 /var/jobs")
        sandbox.path("/etc/hosts").write_text(
            "127.0.0.1 localhost\n" + "".join(f"{host.address} {name}\n" for name, host in hosts.items()))
        for script in (ROOT / "config/slurm").glob("*log.sh"):
            sandbox.path(f"{SCRIPTS}/{script.name}").write_text(
                script.read_text().replace("@bindir@", "/usr/local/bin"))
        sandbox.sh(f"chmod +x {SCRIPTS}/*")
        for program in ("sonde", "sonded"):
            shutil.copy(BUILD / program, sandbox.path("/usr/local/bin"))
        nodes = list(set_up_slurm(sandbox, hosts, SCRIPTS, SLURM_CONF).values())
        self.sh = nodes[0].sh
        for node in nodes:
            node.start("chmod 755 /run/sonde* /var/lib/sonde; "
                       f"exec sonded --nodes gpu[1-6] {' '.join(self.fabric.ports)} "
                       "--key-file /etc/sonde/key --topology /etc/sonde/topology.xml "
                       "2>/var/log/sonded-$(hostname).log")
        wait_for("the map", lambda: self.sh("sonde map --json | jq '.links | length' || true") == "24",
                 60, 0.5)
        self.sh("sonde map --format slurm >/etc/slurm/topology.conf")
        nodes[0].start("exec slurmctld -D 2>/dev/null")
        for node in nodes:
            node.start("exec slurmd -D 2>/dev/null")

    def wait_idle(self):
        wait_for("idle nodes", lambda: self.sh("sinfo -h -o '%D %T' || true") == "6 idle", 60, 0.2)

    def wait_ailing(self, *wanted):
        def ailing():
            return [(host["node"], port["port"], port["health"])
                    for host in json.loads(self.sh("sonde fleet --json"))["hosts"]
                    for port in host["ports"] if port["health"] != "healthy"]

        wait_for(f"ailing ports {wanted}", lambda: ailing() == list(wanted), 60, 0.3)

    def srun(self, options, words):
        """What each task makes of the words, as a user with no privileges."""
        self.wait_idle()
        return self.sh(f"runuser -u nobody -- srun {options} sh -c 'echo {words}'").splitlines()

    def sbatch(self, options, script):
        """Returns the job's number. Its output is in /var/jobs, which all nodes share."""
        self.wait_idle()
        return self.sh(f"cd /var/jobs; runuser -u nobody -- sbatch --parsable {options} --wrap '{script}'")

    def output(self, job, lines):
        def whole():
            found = self.sh(f"cat /var/jobs/slurm-{job}.out 2>/dev/null || true").splitlines()
            return sum(line.startswith(("=", "sonde:")) for line in found) >= lines and found

        return wait_for("the job's output", whole, 60, 0.2)


def test_jobs_land_under_one_leaf_and_their_tasks_see_the_same_nics():
    with Network() as network, Sandbox(unpack("slurm", ["slurmctld", "slurmd"])) as sandbox:
        try:
            cluster = Cluster(sandbox, network)
            land_under_one_leaf(cluster)
            see_the_same_nics(cluster)
        finally:
            print(sandbox.sh("tail -n 8 /var/log/s{lurm,onde}*.log /var/jobs/* || true"))


def land_under_one_leaf(cluster):
    for excluded in ("", "-x gpu1", "-x gpu1,gpu5"):
        assert set(cluster.srun(f"-N2 {excluded}", "$SLURMD_NODENAME")) in LEAVES
    cluster.wait_ailing()
    placed = "-w $(sonde place --hosts 2 --nodes gpu[2-5] 2>/dev/null)"
    assert set(cluster.srun(placed, "$SLURMD_NODENAME")) == {"gpu2", "gpu5"}


def see_the_same_nics(cluster):
    job = "-w gpu[2-5] --ntasks-per-node 2 --gres gpu:"
    assert cluster.srun(job + "1", "$NCCL_SOCKET_IFNAME") == ["=eth1,eth2"] * 8

    # The cable carries nothing, but its link stays up.
    host = NAMES.index("gpu5")
    leaf = cluster.fabric.leaves[cluster.fabric.leaf_of(host, rail=1)]
    cluster.fabric.droppers[leaf].drop(f'iifname "h{host}"', f'oifname "h{host}"')
    cluster.wait_ailing(("gpu5", "udp:eth1", "down"))
    seen = cluster.srun(job + "4", "$NCCL_SOCKET_IFNAME $UCX_NET_DEVICES $SONDE_LEFT_OUT")
    assert seen == [seen[0]] * 8 and seen[0].startswith("=eth2 eth2 eth1: it is down on gpu5")
    assert cluster.srun("-w gpu2 --gres gpu:1 : -w gpu5 --gres gpu:4",
                        "$NCCL_SOCKET_IFNAME") == ["=eth2"] * 2
    assert cluster.srun("-w gpu[2-3] --gres gpu:4", "$NCCL_SOCKET_IFNAME") == ["=eth1,eth2"] * 2

    # A batch job is told in its log. If it is requeued, its rails are chosen afresh.
    number = cluster.sbatch(job + "4", "srun printenv NCCL_SOCKET_IFNAME; sleep 600")
    told, *seen = cluster.output(number, 9)
    print(told)
    assert told.startswith("sonde: this job runs without eth1: it is down on gpu5") and seen == ["=eth2"] * 8
    assert {host["node"] for host in json.loads(cluster.sh("sonde fleet --json"))["hosts"]
            if host["leased_gpus"] == [0, 1, 2, 3]} == {"gpu2", "gpu3", "gpu4", "gpu5"}
    cluster.fabric.mend()
    cluster.wait_ailing()
    wait_for("no fault", lambda: '"faults":[]' in cluster.sh("""sonde query '{"type": "faults"}'"""), 60, 0.3)
    cluster.sh(f"rm /var/jobs/*; scontrol requeue {number}")
    assert cluster.output(number, 8)[-8:] == ["=eth1,eth2"] * 8
