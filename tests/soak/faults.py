# SPDX-License-Identifier: BSD-3-Clause
"""Each fault is a context manager. It lasts for the block, yields a few words on itself, and
notes in the episode what it has done."""

import contextlib
import errno
import signal
import subprocess
import sys
from random import Random

from lab import background, starvation
from soak import flood
from soak.cluster import CONTROL, CONTROL_PORT, GUESTS, NODES, PROBE_PORT, RAILS, SPINES, raw_ns
from soak.lessees import Connection
from soak.truth import Damage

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


def repeating(action, random):
    """Calls action(wait, random) over and over in a thread, which has a generator of its own."""
    pace = Random(random.random())
    return background.repeating(lambda wait: action(wait, pace))


@contextlib.contextmanager
def lasting(episode, kind, place):
    """A fault that must be named if it lasts, and if nothing hides it."""
    began_ns = raw_ns()
    yield
    episode.due.append((kind, place, began_ns, raw_ns()))


@contextlib.contextmanager
def crashed(cluster, episode, node, _):
    daemon = cluster.daemons[node]
    keep_away(episode, daemon, busy=False)
    episode.ended.add(daemon.name)
    cluster.kill(daemon)
    yield daemon.name
    daemon.start()


@contextlib.contextmanager
def kill(cluster, episode, node, random):
    with crashed(cluster, episode, node, random) as name, lasting(episode, "stalled", name):
        yield name


@contextlib.contextmanager
def leave(cluster, episode, node, _):
    """In good order, which is no fault."""
    daemon = cluster.daemons[node]
    episode.ended.add(daemon.name)
    episode.drops_knowable = False
    cluster.stop(daemon)
    yield daemon.name
    daemon.start()


@contextlib.contextmanager
def forget(cluster, episode, node, random):
    """The host stops or crashes, is dropped from the roster, and then joins as a new member."""
    daemon, crashes, operator = cluster.daemons[node], random.random() < 0.5, Connection(cluster.daemons[-1])

    def ask(wait, _):
        if not episode.forgotten:
            episode.forgotten = len((operator.ask("forget", nodes=daemon.name) or {}).get("forgotten", ()))
        wait(0.5)

    with (crashed if crashes else leave)(cluster, episode, node, random), repeating(ask, random):
        yield f"{daemon.name} (after a {'crash' if crashes else 'stop'})"


@contextlib.contextmanager
def change_key(cluster, _episode, _node, random):
    """One of the manual's three steps, host by host. Recovery waits until all have taken it."""
    cluster.keys.step()
    for daemon in random.sample(cluster.daemons, NODES):
        daemon.signal(signal.SIGHUP)
    yield f"to {cluster.keys.held['first']} and {cluster.keys.held['second']}"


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
    ends = [cluster.socket_of(node, network) if at_switch else (cluster.hosts[node], f"eth{network}")
            for network in networks]
    ports = {(f"n{node}", network) for network in networks}
    episode.impaired |= ports
    episode.closed |= set() if at_switch else ports
    episode.drops_counted = False

    def set_links(state):
        for host, interface in ends:
            host.ip(f"link set {interface} {state}")

    def flap(wait, pace):
        set_links("down")
        with dead(episode, node, networks):
            wait(pace.expovariate(0.5))
        set_links("up")
        # A host loses its routes with the interface.
        for rail in set(networks) - {CONTROL}:
            gateway = cluster.fabric.address(node, rail, 1)
            cluster.hosts[node].ip(f"route replace 10.64.0.0/10 via {gateway} dev eth{rail} metric {rail}")
        wait(pace.expovariate(2))

    with repeating(flap, random):
        yield f"n{node} ({named(networks)}, at the {'switch' if at_switch else 'host'})"


@contextlib.contextmanager
def flapping_port(cluster, episode, node, random):
    """So regularly that the port must be held."""
    rail = random.choice(RAILS)
    leaf, interface = cluster.socket_of(node, rail)
    episode.impaired.add((f"n{node}", rail))
    episode.drops_counted = False

    def flap(wait, _):
        leaf.ip(f"link set {interface} down")
        with dead(episode, node, [rail]):
            wait(1)
        leaf.ip(f"link set {interface} up")
        wait(2.5)

    with repeating(flap, random), lasting(episode, "flapping", (f"n{node}", rail)):
        yield f"n{node} (rail {rail})"


@contextlib.contextmanager
def partition(cluster, episode, node, random):
    side = sorted({node, *random.sample(range(NODES), random.randrange(NODES // 2 + 1))})
    episode.cuts.append((CONTROL, {f"n{each}" for each in side}))

    def plug_into(bridge):
        cluster.management.ip(*(f"link set p{each} master {bridge}" for each in side))

    plug_into("br1")
    yield f"n[{','.join(map(str, side))}] (control)"
    plug_into("br0")


@contextlib.contextmanager
def discarding(cluster, episode, router, *matches):
    """With the links up. The router counts the small probes among it; traces have lower hop limits."""
    dropper = cluster.fabric.droppers[router]
    if dropper not in episode.counts_before:
        chain = f"{dropper.table} discard"
        router.nft(f"flush chain {chain}; add rule {chain} meta l4proto udp ip ttl > 32 meta length < 1000 "
                   f"counter name dropped; add rule {chain} drop")
        episode.counts_before[dropper] = dropper.count()
    rules = dropper.drop(*matches)
    yield
    dropper.mend(rules)


def dropping(cluster, episode, node, rail, ways, chance=""):
    episode.impaired.add((f"n{node}", rail))
    leaf, interface = cluster.socket_of(node, rail)
    return discarding(cluster, episode, leaf,
                      *(f'{way} "{interface}" meta l4proto udp {chance}' for way in ways))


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
        with lasting(episode, "dead", (f"n{node}", rail)):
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
def damaged(cluster, episode, kind, rail, leaf=None, spine=None):
    """A link, or with only one of its ends a switch. They are numbered across the rails."""
    fabric = cluster.fabric
    place = frozenset(tier[number] for tier, number in ((fabric.leaves, leaf), (fabric.spines, spine))
                      if number is not None)
    episode.damage.append(Damage(kind, place, rail, leaf))
    with lasting(episode, kind, place):
        yield " - ".join(f"{tier} {fabric.addresses[routers[number]][-1]}" for tier, routers, number in (
            ("leaf", fabric.leaves, leaf), ("spine", fabric.spines, spine)) if number is not None)


def some_uplink(cluster, node, random):
    rail = random.choice(RAILS)
    return rail, cluster.fabric.leaf_of(node, rail), (rail - 1) * SPINES + random.randrange(SPINES)


@contextlib.contextmanager
def bad_uplink(cluster, episode, kind, uplink, ways, match=""):
    rail, leaf, spine = uplink
    matches = (f'{way} "s{spine % SPINES}" {match}' for way in ways)
    with discarding(cluster, episode, cluster.fabric.leaves[leaf], *matches):
        with damaged(cluster, episode, kind, *uplink) as words:
            yield f"{words} (by {' and '.join(ways)}) {match}".strip()


def dead_link(cluster, episode, node, random):
    """Mostly the same cable, so that it comes to be held as flapping."""
    uplink = (1, 1, 2) if random.random() < 0.7 else some_uplink(cluster, node, random)
    return bad_uplink(cluster, episode, "dead", uplink, some_ways(random))


def lossy_link(cluster, episode, node, random):
    return bad_uplink(cluster, episode, "lossy", some_uplink(cluster, node, random), some_ways(random),
                      f"numgen random mod 100 < {random.choice((5, 20))}")


def low_mtu(cluster, episode, node, random):
    return bad_uplink(cluster, episode, "mtu", some_uplink(cluster, node, random), ["iifname", "oifname"],
                      "meta length > 1000")


@contextlib.contextmanager
def slow_link(cluster, episode, node, random):
    rail, leaf, spine = some_uplink(cluster, node, random)
    episode.drops_counted = False  # a packet may be in the queue as it goes
    with damaged(cluster, episode, "slow", rail, leaf, spine) as words:
        cluster.fabric.congest(leaf, spine)
        yield words
    cluster.fabric.mend()


@contextlib.contextmanager
def dead_spine(cluster, episode, node, random):
    rail, _, spine = some_uplink(cluster, node, random)
    with discarding(cluster, episode, cluster.fabric.spines[spine], ""):
        with damaged(cluster, episode, "dead", rail, spine=spine) as words:
            yield words


@contextlib.contextmanager
def cut_leaf(cluster, episode, node, random):
    rail, leaf, _ = some_uplink(cluster, node, random)
    episode.cuts.append((rail, {f"n{each}" for each in cluster.fabric.under(leaf)}))
    with discarding(cluster, episode, cluster.fabric.leaves[leaf], 'iifname "s*"', 'oifname "s*"'):
        with damaged(cluster, episode, "dead", rail, leaf) as words:
            yield words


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
    leaf, interface = cluster.socket_of(node, RAILS[0])
    with flooding(leaf, random, "junk_probes", interface, PROBE_PORT), \
            flooding(cluster.management, random, "junk_streams", cluster.hosts[node].address,
                     CONTROL_PORT, cluster.daemons[node].dir / "sonde.sock"):
        yield f"n{node}"


@contextlib.contextmanager
def replay(cluster, episode, node, random):
    episode.drops_knowable = False
    leaf, interface = cluster.socket_of(node, RAILS[0])
    with flooding(leaf, random, "replayed_probes", interface, PROBE_PORT):
        yield f"n{node}"


def victims(fault, episode):
    nodes = GUESTS if fault is forget else range(MORTAL_NODES if fault in (kill, leave) else NODES)
    return [node for node in nodes if f"n{node}" not in episode.ended]


OF_THE_FABRIC = (slow_link, low_mtu, lossy_link, dead_link, dead_spine, cut_leaf)
# In the order in which they begin when they come together, so that a daemon can meet a full disk
# before it is killed. slow_link ends last, since it mends the whole fabric.
FAULTS = (*OF_THE_FABRIC, full_disk, junk, replay, loss, blackhole, short_outages, flapping_port, link_flap,
          partition, forget, leave, starve, sigstop, kill, change_key, silent_resolver)
