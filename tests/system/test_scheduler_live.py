# SPDX-License-Identifier: BSD-3-Clause
"""Advice and allocation under real traffic and real faults, between network namespaces."""

import contextlib
import json
import subprocess

from lab.programs import BUILD, wait_for
from lab.scheduling import A3_HOST, channels_by_nic

LINK_BITS_PER_S = 20_000_000
PAYLOAD_BYTES = 1000
FRAME_BYTES = PAYLOAD_BYTES + 42


@contextlib.contextmanager
def cross_traffic(host, interface, address, bits_per_s):
    command = [*host.prefix, BUILD / "sonde-pktgen", "--mode", "cross", "--to", address,
               "--port", f"dpdk:net_af_packet0,iface={interface}", "--size", PAYLOAD_BYTES,
               "--rate", round(bits_per_s / 8 / FRAME_BYTES), "--duration", "60s"]
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def test_advice_climbs_with_the_load_on_a_link_and_comes_down_again(fleet, network):
    hosts = [network.host() for _ in range(3)]
    switch = network.switch(hosts)
    switch.run("tc", "qdisc", "add", "dev", "p0", "root", "tbf", "rate", LINK_BITS_PER_S,
               "burst", 4000, "latency", "20ms")
    daemon, _ = fleet.on_hosts(hosts[:2], "--port", "udp:eth0", "--cadence", "20ms",
                               "--nic-speed", f"eth0={LINK_BITS_PER_S / 1e9}")

    def wait_advice(action, least, most):
        def advised():
            reply = daemon.query("throttle")
            return (reply["action"] == action and reply["utilization"] is not None
                    and least <= reply["utilization"] <= most and reply)

        return wait_for(f"{action} at {least} to {most}", advised, interval=0.01)["reason"]

    def load(share):
        return cross_traffic(hosts[2], "eth0", hosts[0].address, share * LINK_BITS_PER_S)

    wait_advice("NONE", 0, 0.1)
    with load(0.865):
        assert "busy receiving" in wait_advice("REDUCE_BATCH", 0.85, 0.9)
    with load(0.915):
        wait_advice("DELAY_LAUNCH", 0.9, 0.95)
    with load(1.3):
        assert "probes" in wait_advice("FALLBACK_CPU", 0.95, 1.05)
    wait_advice("NONE", 0, 0.1)


def on_two_rails(fleet, network, count):
    """Daemons whose eth1 and eth2 are those of the model host, and the switch of eth1."""
    hosts = [network.host() for _ in range(count)]
    switches = [network.switch(hosts, rail) for rail in range(3)]
    daemons = fleet.on_hosts(hosts, "--port", "udp:eth1", "--port", "udp:eth2", "--cadence", "2ms",
                             "--topology", A3_HOST)
    return hosts, daemons, switches[1]


def test_the_next_allocation_goes_round_a_lossy_nic(fleet, network):
    _, (daemon, neighbour, _), switch = on_two_rails(fleet, network, 3)

    def allocation():
        return daemon.query("allocate", gpus=[0], channels=2, dry_run=True)

    def ranking():
        return [(host["node"], host["health"]) for host in neighbour.query("fleet")["hosts"]]

    wait_for("a healthy fleet", lambda: {health for _, health in ranking()} == {"healthy"})
    assert channels_by_nic(allocation()) == {"eth1": 2}
    switch.nft("""table bridge faults {
        chain forward {
            type filter hook forward priority 0;
            oifname p0 ip protocol udp numgen random mod 100 < 10 drop
        }
    }""")
    wait_for("a way round", lambda: channels_by_nic(allocation()) == {"eth2": 2})
    assert any(reason.startswith("eth1 is degraded") for reason in allocation()["reasons"])
    wait_for("the host to rank last", lambda: ranking()[-1] == ("n0", "degraded"))


def test_verify_shows_which_nics_carry_the_traffic(fleet, network):
    hosts, (daemon, _), _ = on_two_rails(fleet, network, 2)
    wait_for("both NICs", lambda: channels_by_nic(daemon.query(
        "allocate", gpus=[0, 2], channels=1, dry_run=True)) == {"eth1": 1, "eth2": 1})
    daemon.query("allocate", gpus=[0], owner="busy")
    daemon.query("allocate", gpus=[2], owner="idle")

    def verify(owner):
        done = hosts[0].run(BUILD / "sonde", "alloc", "--dir", daemon.dir, "--verify", "--json",
                            "--owner", owner, "--duration", "200ms", status=None)
        return done.returncode, {nic["nic"]: nic["verdict"] for nic in json.loads(done.stdout)["nics"]}

    with cross_traffic(hosts[0], "eth1", "10.77.1.2", 50_000_000):
        wait_for("traffic", lambda: verify("busy") == (0, {"eth1": "carrying"}))
        wait_for("a mismatch", lambda: verify("idle") == (1, {"eth2": "idle", "eth1": "unplanned"}))
