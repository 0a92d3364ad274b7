# SPDX-License-Identifier: BSD-3-Clause
"""Each fault is a context manager. It lasts for the block, yields a few words on itself, and
notes in the episode what it has done."""

import contextlib
import errno
import signal
import subprocess
import sys
import threading
from random import Random

from lab import starvation
from soak import flood
from soak.cluster import CONTROL, CONTROL_PORT, NODES, PROBE_PORT, RAILS, raw_ns

# The last nodes are never killed, so that a slow leak has the whole run to show.
MORTAL_NODES = 12


def some_networks(random):
    return random.choice(([CONTROL], [random.choice(RAILS)], [*RAILS], [CONTROL, *RAILS]))


def named(networks):
    return " and ".join("control" if network == CONTROL else f"rail {network}" for network in networks)


def keep_away(episode, daemon, busy=True):
    episode.away.add(daemon.name)
    episode.busy |= {daemon.name} if busy else set()
    episode.drops_knowable = False


@contextlib.contextmanager
def dead(episode, node, networks):
    began_ns = raw_ns()
    yield
    for network in networks:
        episode.outages[f"n{node}", network].append((began_ns, raw_ns()))


@contextlib.contextmanager
def repeating(action, random):
    """Calls action(wait, random) over and over in a thread. wait(seconds) ends early with the block."""
    pace, over = Random(random.random()), threading.Event()

    def repeat():
        while not over.is_set():
            action(over.wait, pace)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    yield
    over.set()
    thread.join()


@contextlib.contextmanager
def kill(cluster, episode, node, _):
    daemon = cluster.daemons[node]
    keep_away(episode, daemon, busy=False)
    cluster.kill(daemon)
    yield daemon.name
    daemon.start()


@contextlib.contextmanager
def sigstop(cluster, episode, node, _):
    daemon = cluster.daemons[node]
    keep_away(episode, daemon)
    daemon.signal(signal.SIGSTOP)
    yield daemon.name
    daemon.signal(signal.SIGCONT)


@contextlib.contextmanager
def starve(cluster, episode, node, random):
    daemon, by_quota = cluster.daemons[node], random.random() < 0.5 and starvation.can_set_quota()
    keep_away(episode, daemon)
    # At the default cadence a daemon needs several times this share.
    with starvation.cpu_quota(daemon, 0.01) if by_quota else starvation.mostly_stopped(daemon):
        yield f"{daemon.name} ({'by a quota' if by_quota else 'stopped for most of each second'})"


@contextlib.contextmanager
def link_flap(cluster, episode, node, random):
    networks, at_switch = some_networks(random), random.random() < 0.5
    ends = [(cluster.switches[network], f"p{node}") if at_switch else (cluster.hosts[node], f"eth{network}")
            for network in networks]
    episode.impaired |= {(f"n{node}", network) for network in networks}
    episode.drops_counted = False

    def set_links(state):
        for host, interface in ends:
            host.ip(f"link set {interface} {state}")

    def flap(wait, pace):
        set_links("down")
        with dead(episode, node, networks):
            wait(pace.expovariate(0.5))
        set_links("up")
        wait(pace.expovariate(2))

    with repeating(flap, random):
        yield f"n{node} ({named(networks)}, at the {'switch' if at_switch else 'host'})"


@contextlib.contextmanager
def partition(cluster, episode, node, random):
    networks = some_networks(random)
    side = sorted({node, *random.sample(range(NODES), random.randrange(NODES // 2 + 1))})
    episode.cuts += [(network, {f"n{each}" for each in side}) for network in networks]
    episode.drops_counted = False

    def plug_into(bridge):
        for network in networks:
            cluster.switches[network].ip(*(f"link set p{each} master {bridge}" for each in side))

    plug_into("br1")
    yield f"n[{','.join(map(str, side))}] ({named(networks)})"
    plug_into("br0")


@contextlib.contextmanager
def dropping(cluster, episode, node, rail, ways, chance=""):
    """Probes alone, with the link up. The switch counts them."""
    episode.impaired.add((f"n{node}", rail))
    rules = cluster.droppers[rail].drop(*(f'{way} "p{node}" meta l4proto udp {chance}' for way in ways))
    yield
    cluster.droppers[rail].mend(rules)


def some_ways(random):
    return random.choice((["iifname"], ["oifname"], ["iifname", "oifname"]))


@contextlib.contextmanager
def loss(cluster, episode, node, random):
    rail, ways, percent = random.choice(RAILS), some_ways(random), random.choice((2, 5, 20))
    with dropping(cluster, episode, node, rail, ways, f"numgen random mod 100 < {percent}"):
        yield f"n{node} (rail {rail}, {percent}% by {' and '.join(ways)})"


@contextlib.contextmanager
def blackhole(cluster, episode, node, random):
    rail, ways = random.choice(RAILS), some_ways(random)
    with dropping(cluster, episode, node, rail, ways), dead(episode, node, [rail]):
        yield f"n{node} (rail {rail}, by {' and '.join(ways)})"


@contextlib.contextmanager
def short_outages(cluster, episode, node, random):
    def outage(wait, pace):
        with blackhole(cluster, episode, node, pace):
            wait(pace.uniform(0.2, 2))
        wait(pace.uniform(1, 3))

    with repeating(outage, random):
        yield f"n{node}"


@contextlib.contextmanager
def silent_resolver(cluster, episode, _node, _random):
    cluster.resolver.silent = episode.resolver_silent = True
    yield "everywhere"
    cluster.resolver.silent = False


@contextlib.contextmanager
def full_disk(cluster, episode, node, _):
    daemon = cluster.daemons[node]
    episode.drops_knowable = False
    cluster.filled.add(daemon.name)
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
def junk(cluster, episode, node, random):
    episode.busy.add(f"n{node}")
    episode.drops_knowable = False
    with flooding(cluster.switches[RAILS[0]], random, "junk_probes", f"p{node}", PROBE_PORT), \
            flooding(cluster.switches[CONTROL], random, "junk_streams", cluster.hosts[node].address,
                     CONTROL_PORT, cluster.daemons[node].dir / "sonde.sock"):
        yield f"n{node}"


@contextlib.contextmanager
def replay(cluster, episode, node, random):
    episode.drops_knowable = False
    with flooding(cluster.switches[RAILS[0]], random, "replayed_probes", f"p{node}", PROBE_PORT):
        yield f"n{node}"


# In the order in which they begin when they come together, so that a daemon can meet a full disk
# before it is killed.
FAULTS = (full_disk, junk, replay, loss, blackhole, short_outages, link_flap, partition, starve, sigstop,
          kill, silent_resolver)
