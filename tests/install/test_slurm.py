# SPDX-License-Identifier: BSD-3-Clause
"""The installed Slurm scripts on a real slurmctld and four slurmd, each a host of its own.

eth0 carries Slurm's and Sonde's control traffic, and eth1 is the fabric.
"""

import contextlib
import json

import pytest

from lab.network import Network
from lab.programs import wait_for
from lab.sandbox import Sandbox
from lab.slurm_cluster import set_up_slurm
from lab.unpack import unpack

NAMES = ["gpu1", "gpu2", "gpu3", "gpu4"]
SCRIPTS = "/usr/share/sonde/slurm"
SHARED = "/var/shared"
PROBING = "--port udp:eth1 --window 500ms --cadence 4ms"
LASTING_S = 6

SLURM_CONF = f"""
SlurmctldHost=gpu1(10.77.0.1)
SlurmctldLogFile={SHARED}/slurmctld.log
SlurmdLogFile={SHARED}/%n.log
HealthCheckProgram=/usr/local/bin/counted-health-check
HealthCheckInterval=2
NodeName=gpu[1-4] NodeAddr=10.77.0.[1-4] CPUs=2 Gres=gpu:4
"""

FILES = {
    "/etc/hosts": "127.0.0.1 localhost\n" + "".join(f"10.77.0.{n[-1]} {n}\n" for n in NAMES),
    "/etc/sonde/slurm.env": f"SONDE_LASTING_S={LASTING_S}\nSONDE_ALLOC_OPTIONS='--channels 2'\n",
    "/usr/local/bin/counted-health-check":
        f"#!/bin/sh\n{SCRIPTS}/health-check.sh\necho >>{SHARED}/checks-$SLURMD_NODENAME\n",
}


class Cluster:
    def __init__(self, sandbox, network):
        self.sandbox = sandbox
        hosts = [network.host() for _ in NAMES]
        network.switch(hosts, rail=0)
        self.fabric = network.switch(hosts, rail=1)
        sandbox.install_debs()
        for path, text in FILES.items():
            sandbox.path(path).write_text(text)
        sandbox.sh(f"mkdir -m 777 {SHARED}; chmod +x /usr/local/bin/counted-health-check")
        self.nodes = set_up_slurm(sandbox, dict(zip(NAMES, hosts)), SCRIPTS, SLURM_CONF)
        self.sh = self.nodes["gpu1"].sh
        self.nodes["gpu1"].start("exec slurmctld -D 2>/dev/null")
        for node in self.nodes.values():
            node.start("exec slurmd -D 2>/dev/null")
        wait_for("idle nodes", lambda: self.sh("sinfo -h -o '%D %T' || true") == "4 idle", 60)

    def start_sonded(self, name, members="--nodes gpu[1-4]"):
        self.nodes[name].sh("install -d -o sonde -g sonde -m 755 /run/sonde /var/lib/sonde")
        self.nodes[name].start(f"echo $$ >/tmp/pid; exec sonded {members} {PROBING} "
                               "--key-file /etc/sonde/key --topology /etc/sonde/topology.xml")

    def stop_sonded(self, name):
        self.nodes[name].sh("kill $(</tmp/pid); tail -s .05 --pid $(</tmp/pid) -f /dev/null")

    def submit(self, command, options="-N3"):
        """As a user with no privileges. Returns the job's number."""
        return self.sh(f"""cd {SHARED}; SONDED_OPTIONS='{PROBING}' runuser -u nobody -- \
                           sbatch --parsable {options} {SCRIPTS}/job.sh {command}""")

    def output(self, job):
        return self.sh(f"cat {SHARED}/slurm-{job}.out 2>/dev/null || true")

    def finish(self, job):
        """Returns the job's exit code as Slurm writes it."""
        wait_for("end of the job", lambda: self.sh("squeue -h") == "", 120, interval=0.3)
        print(self.output(job))
        return self.sh(f"scontrol show job {job} | grep -oP ' ExitCode=\\K\\S+'")

    def journal(self, job):
        text = self.sandbox.path(f"{SHARED}/traces-{job}/journal.jsonl").read_text()
        return [json.loads(line) for line in text.splitlines()]

    def query(self, name, query_type):
        return json.loads(self.nodes[name].sh(f"""sonde query '{{"type": "{query_type}"}}'"""))

    def unhealthy_s(self, name):
        port = self.query(name, "get_telemetry")["telemetry"]["ports"][0]
        return (port.get("unhealthy_for_ns") or 0) / 1e9

    def drained(self):
        """Reasons by node, once each node has begun and ended another health check."""
        def counts():
            return [len(self.sandbox.path(f"{SHARED}/checks-{name}").read_text()) for name in NAMES]

        before = counts()
        wait_for("health checks", lambda: all(b + 2 <= a for b, a in zip(before, counts())), 60)
        lines = self.sh("sinfo -h -N -t drain -o '%N %E'").splitlines()
        return dict(line.split(" ", 1) for line in lines)

    @contextlib.contextmanager
    def dropping(self, *rules):
        self.fabric.nft("table bridge faults { chain forward { type filter hook forward priority 0;"
                        + "".join(f"{rule} drop;" for rule in rules) + "}; }")
        try:
            yield
        finally:
            self.fabric.nft("delete table bridge faults")


@pytest.fixture(scope="module")
def cluster():
    with Network() as network, Sandbox(unpack("slurm", ["slurmctld", "slurmd"])) as sandbox:
        try:
            yield Cluster(sandbox, network)
        finally:
            print(sandbox.sh(f"tail -n 15 {SHARED}/*.log || true"))


def clocks_in(records):
    return {record["node"] for record in records if record["type"] == "clock"}


class TestWithoutStandingDaemons:
    def assert_nothing_left(self, cluster):
        assert cluster.sh("pgrep -x sonded || true") == ""
        assert all(node.sh("ls /tmp") == "" for node in cluster.nodes.values())

    def test_a_job_starts_its_own_and_leaves_their_journal(self, cluster):
        job = cluster.submit("sonde now --json", "-w gpu[2-4] --gres gpu:1")
        assert cluster.finish(job) == "0:0"
        assert cluster.output(job).count("in_sync") == 3
        assert clocks_in(cluster.journal(job)) == {"gpu2", "gpu3", "gpu4"}
        assert "incomplete" not in cluster.output(job)
        self.assert_nothing_left(cluster)
        assert cluster.drained() == {}

    def test_a_heterogeneous_job_has_them_on_every_component(self, cluster):
        job = cluster.submit("sonde now --json", "-w gpu2 : -w gpu[3-4]")
        assert set(cluster.finish(job).split()) == {"0:0"}
        assert cluster.output(job).count("in_sync") == 3
        assert clocks_in(cluster.journal(job)) == {"gpu2", "gpu3", "gpu4"}
        self.assert_nothing_left(cluster)

    def test_the_journal_is_saved_before_a_time_limit_and_a_cancel_leaves_no_key(self, cluster):
        job = cluster.submit("sh -c 'echo working; sleep 600'")
        wait_for("work", lambda: cluster.output(job).count("working") == 3, 90, interval=0.3)
        cluster.sh(f"scancel --batch --signal USR1 {job}")
        wait_for("journal", cluster.sandbox.path(f"{SHARED}/traces-{job}/journal.jsonl").exists)
        assert len(clocks_in(cluster.journal(job))) == 3
        assert cluster.sh("pgrep -cx sleep") == "3"
        cluster.sh(f"scancel {job}")
        cluster.finish(job)
        self.assert_nothing_left(cluster)


def test_daemons_find_each_other_in_a_partition_and_outlast_its_controller(cluster):
    def members(name):
        return cluster.query(name, "members")["members"]

    def discovery(name):
        return cluster.query(name, "get_telemetry")["telemetry"]["discovery"]

    def start(name):
        started.append(name)
        cluster.start_sonded(name, "--discover slurm:sonde")
        wait_for("the daemon", cluster.nodes[name].path("/run/sonde/sonde.sock").exists)

    def look_again(name):
        cluster.nodes[name].sh("kill -HUP $(</tmp/pid)")

    started = []
    try:
        start("gpu1")
        assert "check the partition's name" in discovery("gpu1")["trouble"]
        cluster.sh("scontrol create PartitionName=sonde Nodes=gpu[1-2] Hidden=YES")
        start("gpu2")
        cluster.nodes["gpu2"].sh("sonde wait")
        assert members("gpu1") == members("gpu2") == NAMES[:2]

        cluster.sh("scontrol update PartitionName=sonde Nodes=gpu[1-4]")
        start("gpu3")
        cluster.nodes["gpu3"].sh("sonde wait")
        wait_for("the reference's next look", lambda: members("gpu1") == NAMES, 60, interval=0.3)

        cluster.sh("""nft 'table ip faults { chain output { type filter hook output priority 0;
                           meta skuid sonde tcp dport 6817 drop; }; }'""")
        look_again("gpu1")
        wait_for("a failure", lambda: "sinfo" in (discovery("gpu1")["trouble"] or ""), 60, interval=1)
        assert members("gpu1") == NAMES and cluster.query("gpu3", "now")["state"] == "in_sync"
        cluster.sh("nft flush ruleset")
        cluster.sh("scontrol update PartitionName=sonde Nodes=gpu[1-3]")
        look_again("gpu1")
        wait_for("the shorter list", lambda: members("gpu1") == NAMES[:3])
    finally:
        cluster.sh("nft flush ruleset; scontrol delete PartitionName=sonde || true")
        for name in started:
            cluster.stop_sonded(name)


class TestWithStandingDaemons:
    @pytest.fixture(scope="class", autouse=True)
    def daemons(self, cluster):
        for name in NAMES:
            cluster.start_sonded(name)
        yield
        for name in NAMES:
            cluster.stop_sonded(name)

    @pytest.fixture(autouse=True)
    def healthy(self, cluster):
        for node in cluster.nodes.values():
            node.sh("sonde wait")
        wait_for("health", lambda: not any(map(cluster.unhealthy_s, NAMES)), interval=0.3)
        cluster.sh("scontrol update NodeName=gpu[1-4] State=UNDRAIN || true")

    def test_a_job_uses_them_and_holds_a_lease_while_it_runs(self, cluster):
        job = cluster.submit("""sh -c 'echo "$SLURMD_NODENAME/$SONDE_DIR/$SONDE_LEASE"
                                       until test -e done; do sleep .1; done; exit 3'""",
                             "-w gpu[2-4] --gres gpu:2")
        wait_for("work", lambda: cluster.output(job).count("//") == 3, 90, interval=0.3)
        for name in NAMES[1:]:
            lease, = cluster.query(name, "leases")["leases"]
            assert lease["owner"] == f"job{job}"
            assert sum(nic["channels"] for nic in lease["nics"]) == 4
            assert f"{name}//{lease['lease']}" in cluster.output(job).split()
        cluster.sh(f"touch {SHARED}/done")
        assert cluster.finish(job) == "3:0"
        assert clocks_in(cluster.journal(job)) == {"gpu2", "gpu3", "gpu4"}
        assert not any(cluster.query(name, "leases")["leases"] for name in NAMES)

    def test_each_component_of_a_heterogeneous_job_gets_its_own_lease(self, cluster):
        job = cluster.submit("""sh -c 'echo "$SLURMD_NODENAME/$SONDE_LEASE/$NCCL_SOCKET_IFNAME/"
                                       until test -e both; do sleep .1; done'""",
                             "-w gpu2 --gres gpu:1 : -w gpu3 --gres gpu:2 : -w gpu4")
        wait_for("work", lambda: cluster.output(job).count("/\n") >= 2
                 and "gpu4/" in cluster.output(job), 90, interval=0.3)
        leases = {name: cluster.query(name, "leases")["leases"][0]["lease"] for name in NAMES[1:3]}
        cluster.sh(f"touch {SHARED}/both")
        cluster.finish(job)
        assert sorted(word for word in cluster.output(job).split() if word.endswith("/")) == [
            *(f"{name}/{lease}/=eth1/" for name, lease in leases.items()), "gpu4///"]
        assert not any(cluster.query(name, "leases")["leases"] for name in NAMES)

    def test_what_the_user_has_set_stands(self, cluster):
        job = cluster.submit("sh -c 'echo $NCCL_SOCKET_IFNAME $UCX_NET_DEVICES'",
                             "-w gpu2 --gres gpu:1 --export ALL,NCCL_SOCKET_IFNAME=eth0")
        cluster.finish(job)
        assert "eth0 eth1" in cluster.output(job).splitlines()

    def test_a_requeued_job_keeps_the_journal_of_each_run(self, cluster):
        job = cluster.submit("sh -c 'echo working; test $SLURM_RESTART_COUNT || sleep 600'",
                             "-w gpu2")
        wait_for("work", lambda: "working" in cluster.output(job), 90, interval=0.3)
        cluster.sh(f"scontrol requeue {job}")
        wait_for("the queue", lambda: cluster.sh("squeue -h -o %T") == "PENDING", 90, interval=0.3)
        cluster.sh(f"scontrol update JobId={job} StartTime=now")
        assert cluster.finish(job) == "0:0"
        assert cluster.journal(job) and cluster.journal(f"{job}-restart1")

    def test_a_dead_port_drains_its_host_alone_and_only_once_it_has_lasted(self, cluster):
        with cluster.dropping("iifname p2", "oifname p2"):
            wait_for("fault", lambda: cluster.unhealthy_s("gpu3"))
            cluster.nodes["gpu3"].sh(f"SLURMD_NODENAME=gpu3 {SCRIPTS}/health-check.sh")
            early = cluster.sh("sinfo -h -t drain -o %N")
            assert early == "" or cluster.unhealthy_s("gpu3") > LASTING_S
            wait_for("drain", lambda: cluster.sh("sinfo -h -t drain -o %N"), 60, interval=0.3)
            drained = cluster.drained()
            assert list(drained) == ["gpu3"]
            assert drained["gpu3"].startswith("sonde: dead: gpu3 udp:eth1")
            cluster.sh("scontrol update NodeName=gpu3 State=DRAIN Reason=repair")
            assert cluster.drained() == {"gpu3": "repair"}

    def test_a_fault_between_two_hosts_or_a_stopped_daemon_drains_nobody(self, cluster):
        cluster.stop_sonded("gpu4")
        try:
            with cluster.dropping("iifname p0 oifname p1"):
                wait_for("fault", lambda: '"pair"' in cluster.sh("sonde diagnose --json || true"))
                assert cluster.drained() == cluster.drained() == {}
        finally:
            cluster.start_sonded("gpu4")

    def test_a_switch_that_loses_power_drains_nobody(self, cluster):
        cluster.fabric.ip(*(f"link set p{port} down" for port in range(4)))
        try:
            wait_for("fault", lambda: min(map(cluster.unhealthy_s, NAMES)) > LASTING_S, interval=1)
            assert cluster.drained() == {}
        finally:
            cluster.fabric.ip(*(f"link set p{port} up" for port in range(4)))
