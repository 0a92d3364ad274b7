# SPDX-License-Identifier: BSD-3-Clause
"""How soon real routers are mapped and a swap is found, and what a large map costs.

The daemons have default settings, and the routers Linux's ICMP limit. Large fabrics are a model of
hosts with 8 rails, four edges a port and eight paths; their figures are CPU time. While diagnoses
keep coming, such a map is renewed in the background; the first after a pause waits for it.
"""

import json
import time

from bench import Figure
from lab.daemon import Fleet
from lab.diagnosis import network_faults
from lab.fabrics import LeafSpine
from lab.network import Network
from lab.programs import BUILD, run, wait_for

NEEDS_ROOT = True


def seconds_until(daemon, condition, query="map"):
    started = time.monotonic()
    wait_for(query, lambda: (reply := daemon.query(query))["status"] == "success" and condition(reply), 90,
             0.25)
    return time.monotonic() - started


def has_faults(*kinds):
    return lambda reply: tuple(one["kind"] for one in network_faults(reply["faults"])) == kinds


def is_whole(switches, links):
    return lambda found: (len(found["switches"]), found["coverage"]["links_covered"]) == (switches, links)


def knows_most_routes(found):
    return found["coverage"]["routes_known"] >= 0.99 * found["coverage"]["routes"]


def measure():
    with Network() as network, Fleet() as fleet:
        fabric = LeafSpine(network, leaves=4, spines=4, hosts_per_leaf=3)
        daemon = fleet.on_hosts(fabric.hosts, *fabric.ports)[0]
        whole_s = seconds_until(daemon, is_whole(8, 32))
        yield Figure("12 hosts, 4 leaves, 4 spines: every switch and link", whole_s, "s", at_most=20)
        yield Figure("  99% of the routes", whole_s + seconds_until(daemon, knows_most_routes), "s")
    for case, readdress, ipv6 in (("stay", False, False), ("stay, on IPv6", False, True),
                                  ("follow", True, False)):
        with Network() as network, Fleet() as fleet:
            fabric = LeafSpine(network, leaves=4, spines=4, hosts_per_leaf=3, rails=2, shared_spines=True,
                               ipv6=ipv6)
            daemon = fleet.on_hosts(fabric.hosts, *fabric.ports)[0]
            seconds_until(daemon, is_whole(16, 64))
            fabric.swap_cables(4, readdress=readdress)
            yield Figure(f"swapped cables whose addresses {case}: the only fault",
                         seconds_until(daemon, has_faults("miswired"), "diagnose"), "s", at_most=20)
            fabric.mend()
            yield Figure("  no fault again", seconds_until(daemon, has_faults(), "diagnose"), "s", at_most=60)
    for hosts, tiers in ((512, 2), (4096, 2), (4096, 3), (16384, 3)):
        figures = json.loads(run(BUILD / "tests/bench/map/time_map", hosts, tiers).stdout)
        yield Figure(f"map of {hosts:,} modelled hosts in {tiers} tiers",
                     figures["unpack_s"] + figures["build_s"], "s")
        yield Figure("  routes known", 100 * figures["routes_known"] / figures["routes"], "%", at_least=99)
        yield Figure("  peak memory", figures["peak_mib"], "MiB")
        yield Figure("  its reply", figures["reply_s"], "s")
