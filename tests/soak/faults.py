# SPDX-License-Identifier: BSD-3-Clause
"""Each fault is a context manager. It lasts for the block, and yields a few words on itself."""

import contextlib
import errno
import signal
import subprocess
import sys
import threading
from random import Random

from soak import flood
from soak.cluster import CONTROL, CONTROL_PORT, FABRIC, NODES, PROBE_PORT

# The last nodes are never killed, so that a slow leak has the whole run to show.
MORTAL_NODES = 12


def some_networks(random):
    return random.choice(([CONTROL], [FABRIC], [CONTROL, FABRIC]))


def named(networks):
    return " and ".join("control" if network == CONTROL else "fabric" for network in networks)


@contextlib.contextmanager
def kill(cluster, node, _):
    daemon = cluster.daemons[node]
    cluster.kill(daemon)
    yield daemon.name
    daemon.start()


@contextlib.contextmanager
def sigstop(cluster, node, _):
    daemon = cluster.daemons[node]
    daemon.signal(signal.SIGSTOP)
    yield daemon.name
    daemon.signal(signal.SIGCONT)


@contextlib.contextmanager
def link_flap(cluster, node, random):
    networks, at_switch = some_networks(random), random.random() < 0.5
    ends = [(cluster.switches[network], f"p{node}") if at_switch else (cluster.hosts[node], f"eth{network}")
            for network in networks]
    pace, over = Random(random.random()), threading.Event()

    def set_links(state):
        for host, interface in ends:
            host.ip(f"link set {interface} {state}")

    def flap():
        while not over.is_set():
            set_links("down")
            over.wait(pace.expovariate(0.5))
            set_links("up")
            over.wait(pace.expovariate(2))

    flapper = threading.Thread(target=flap, daemon=True)
    flapper.start()
    yield f"n{node} ({named(networks)}, at the {'switch' if at_switch else 'host'})"
    over.set()
    flapper.join()


@contextlib.contextmanager
def partition(cluster, node, random):
    networks = some_networks(random)
    side = sorted({node, *random.sample(range(NODES), random.randrange(NODES // 2 + 1))})

    def plug_into(bridge):
        for network in networks:
            cluster.switches[network].ip(*(f"link set p{each} master {bridge}" for each in side))

    plug_into("br1")
    yield f"n[{','.join(map(str, side))}] ({named(networks)})"
    plug_into("br0")


@contextlib.contextmanager
def full_disk(cluster, node, _):
    daemon = cluster.daemons[node]
    with (daemon.dir / "ballast").open("wb", buffering=0) as ballast:
        try:
            while True:
                ballast.write(bytes(1 << 20))
        except OSError as error:
            assert error.errno == errno.ENOSPC
    yield daemon.name
    (daemon.dir / "ballast").unlink()


@contextlib.contextmanager
def flooding(switch, random, *words):
    command = [*switch.prefix, sys.executable, flood.__file__, random.randrange(1 << 32), *words]
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE) as process:
        yield
    assert process.returncode == 0


@contextlib.contextmanager
def junk(cluster, node, random):
    with flooding(cluster.switches[FABRIC], random, "junk_probes", f"p{node}", PROBE_PORT), \
            flooding(cluster.switches[CONTROL], random, "junk_streams", cluster.hosts[node].address,
                     CONTROL_PORT, cluster.daemons[node].dir / "sonde.sock"):
        yield f"n{node}"


@contextlib.contextmanager
def replay(cluster, node, random):
    with flooding(cluster.switches[FABRIC], random, "replayed_probes", f"p{node}", PROBE_PORT):
        yield f"n{node}"


# In the order in which they begin when they come together, so that a daemon can meet a full disk
# before it is killed.
FAULTS = (full_disk, junk, replay, link_flap, partition, sigstop, kill)
