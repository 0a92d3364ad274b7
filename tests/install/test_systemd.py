# SPDX-License-Identifier: BSD-3-Clause
"""The Debian package's unit under a real systemd."""

import json

import pytest

from lab.programs import wait_for
from lab.sandbox import Sandbox
from lab.unpack import unpack

CONFIG = {"name": "a", "nodes": "a=10.77.0.1,b=10.77.0.2", "key_file": "/etc/sonde/key",
          "window": "250ms", "poll": "sleep"}


SLURM_CONF = """
ClusterName=test
SlurmctldHost=a(10.77.0.1)
SlurmUser=root
StateSaveLocation=/run/slurm
NodeName=a NodeAddr=10.77.0.1
NodeName=b NodeAddr=10.77.0.2
NodeName=planned NodeAddr=10.77.0.3 State=FUTURE
NodeName=off NodeAddr=10.77.0.4 State=CLOUD
PrivateData=cloud
PartitionName=one Nodes=a
PartitionName=every Nodes=ALL Hidden=YES
"""

# Scripts that set up each source, with the hosts a and b.
SOURCES = {
    "file:/etc/sonde/members": "printf 'a=10.77.0.1\\nb=10.77.0.2\\n' >/etc/sonde/members",
    "dns:sonde.test": """
        dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --local=/test/ \\
            --host-record=sonde.test,10.77.0.1 --host-record=sonde.test,10.77.0.2""",
    "slurm": f"""
        mkdir -p /etc/slurm /run/munge /run/slurm
        echo '{SLURM_CONF}' >/etc/slurm/slurm.conf
        ldconfig
        hostname a
        mungekey --keyfile /run/munge/key
        munged --force --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
        slurmctld-wlm""",
}


def cable(number, addressed=True):
    """eth0 is for control traffic, and eth1 for probes."""
    name = f"eth{number}"
    addresses = f"""ip address add 10.77.{number}.1/24 dev {name}
                    ip -n peer address add 10.77.{number}.2/24 dev {name}"""
    return f"""ip link add {name} type veth peer name {name} netns peer
               {addresses if addressed else ""}
               ip link set {name} up
               ip -n peer link set {name} up"""


def unit(machine, name):
    return machine.sh(f"systemctl show --value --property {name} sonded")


def configure(machine, **settings):
    machine.path("/etc/sonde/sonded.json").write_text(json.dumps({**CONFIG, **settings}))


def amend_unit(machine, name, lines):
    folder = machine.path("/etc/systemd/system/sonded.service.d")
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.conf").write_text(f"[Service]\n{lines}\n")
    machine.sh("systemctl daemon-reload")


def port(machine):
    reply = machine.sh("""sonde query '{"type": "get_telemetry"}'""")
    return json.loads(reply)["telemetry"]["ports"][0]


@pytest.fixture
def installed():
    with Sandbox(systemd=True) as machine:
        wait_for("systemd", lambda: machine.sh("systemctl is-system-running || true") == "running")
        machine.install_debs()
        yield machine


@pytest.fixture
def start(installed):
    def started(spec, amendment=""):
        own_addresses = {"a": {"address": "10.77.1.1/24"}, "b": {"address": "10.77.1.2/24"}}
        configure(installed, port=spec, overrides=own_addresses if "dpdk" in spec else {})
        amend_unit(installed, "test", f"StandardError=append:/run/sonded.log\n{amendment}")
        installed.sh(f"""sonde keygen /etc/sonde/key
                         chgrp sonde /etc/sonde/key
                         chmod 640 /etc/sonde/key
                         ip netns add peer
                         {cable(0)}
                         {cable(1, "udp" in spec)}
                         systemctl enable --now sonded""")
        # It has said that it is ready, so there is no need to wait.
        assert port(installed)["state"] != "down"
        installed.start("ip netns exec peer sonded --config /etc/sonde/sonded.json --name b "
                        "--dir /tmp/b")
        wait_for("sync", lambda: unit(installed, "StatusText") == "in sync")
        installed.sh("sonde wait --dir /tmp/b")
        return installed

    yield started
    print(installed.sh("cat /run/sonded.log"))


def test_installing_starts_nothing_and_purging_leaves_no_program(installed):
    assert unit(installed, "LoadState") == "loaded"
    assert unit(installed, "UnitFileState") == "disabled"
    assert unit(installed, "InactiveExitTimestampMonotonic") == "0"
    installed.sh("systemd-analyze security --threshold 30 sonded")
    installed.sh("dpkg --purge sonde libsonde-dev libsonde1")
    assert unit(installed, "LoadState") == "not-found"
    assert installed.sh("compgen -c sonde || true") == ""


@pytest.mark.parametrize("spec, amendment", [
    ("udp:eth1", ""),
    ("dpdk:net_af_packet0,iface=eth1", ""),
    ("dpdk:net_af_xdp0,iface=eth1", "CapabilityBoundingSet=CAP_BPF CAP_SYS_ADMIN\n"
     "AmbientCapabilities=CAP_BPF CAP_SYS_ADMIN\nSystemCallFilter=bpf"),
], ids=["udp", "af_packet", "af_xdp"])
def test_it_probes_as_its_own_user_and_reopens_a_lost_port(start, spec, amendment):
    machine = start(spec, amendment)
    assert machine.sh(f"ps -o user= {unit(machine, 'MainPID')}") == "sonde"
    machine.sh("runuser -u nobody sonde now")
    machine.sh("ip link delete eth1")
    wait_for("closed port", lambda: port(machine)["state"] == "down")
    machine.sh(cable(1, "udp" in spec))
    wait_for("probes", lambda: port(machine).get("counters", {}).get("rx_packets", 0) > 1000)
    machine.sh("systemctl stop sonded")
    assert (unit(machine, "Result"), unit(machine, "NRestarts")) == ("success", "0")
    assert '"type":"edge"' in machine.sh("cat /var/lib/sonde/journal.jsonl /tmp/b/journal.jsonl")
    assert machine.path("/run/sonde/clock.shm").exists()


def test_a_reload_takes_a_good_file_and_refuses_a_bad_one(start):
    machine = start("udp:eth1")
    pid = unit(machine, "MainPID")
    configure(machine, nodes="a=10.77.0.1,b[")
    machine.sh("systemctl reload sonded", status=1)
    configure(machine, nodes=CONFIG["nodes"] + ",c=10.77.0.3")
    machine.sh("systemctl reload sonded")
    wait_for("new member", lambda: '"c"' in machine.sh("""sonde query '{"type": "members"}'"""))
    assert unit(machine, "MainPID") == pid


def test_the_watchdog_replaces_a_daemon_that_hangs(start):
    machine = start("udp:eth1", "WatchdogSec=4s\nRestartSec=0\nLimitCORE=0")
    fed = unit(machine, "WatchdogTimestampMonotonic")
    wait_for("sign of life", lambda: unit(machine, "WatchdogTimestampMonotonic") != fed)
    machine.sh(f"kill -STOP {unit(machine, 'MainPID')}")
    wait_for("restart", lambda: unit(machine, "NRestarts") == "1")
    machine.sh("sonde wait")


@pytest.mark.parametrize("source", SOURCES)
def test_the_unit_lets_it_ask_each_source(source):
    def discovery():
        reply = machine.sh("""sonde query '{"type": "get_telemetry"}'""")
        return json.loads(reply)["telemetry"]["discovery"]

    with Sandbox(unpack("slurm", ["slurmctld", "slurmd"]), systemd=True) as machine:
        wait_for("systemd", lambda: machine.sh("systemctl is-system-running || true") == "running")
        machine.install_debs()
        configure(machine, nodes=None, discover=source, port="udp:eth0")
        machine.sh(f"""sonde keygen /etc/sonde/key
                       chgrp sonde /etc/sonde/key
                       chmod 640 /etc/sonde/key
                       ip netns add peer
                       {cable(0)}
                       rm -f /etc/resolv.conf
                       echo nameserver 127.0.0.1 >/etc/resolv.conf
                       systemctl start sonded""")
        assert discovery()["listed"] is None
        machine.sh(SOURCES[source] + "\nsystemctl reload sonded")
        wait_for("the list", lambda: discovery()["listed"] == 2, 60)
        machine.sh("systemctl restart sonded")
        assert discovery()["listed"] == 2
