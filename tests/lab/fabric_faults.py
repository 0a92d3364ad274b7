# SPDX-License-Identifier: BSD-3-Clause
"""Faults of a routed fabric, each with the finding that must name it, and a fleet to try them on."""

import time
from dataclasses import dataclass
from typing import Callable

from lab.diagnosis import network_faults
from lab.programs import wait_for

NAMED_WITHIN_S, CLEARED_WITHIN_S = 20, 60


@dataclass
class Case:
    inject: Callable  # of the fabric
    kind: str
    is_place: Callable  # of the fabric and a fault
    is_way: Callable = lambda fabric, fault: True
    is_effect: Callable = lambda fabric, fault: False  # what else is truly at fault for a moment


def on_uplink(inject, kind, leaf, spine, direction):
    def is_place(fabric, fault):
        return fault["scope"] == "link" and set(fault["addresses"]) == set(fabric.link_addresses(leaf, spine))

    def is_way(fabric, fault):
        ends = list(fabric.link_addresses(leaf, spine))
        return (fault["addresses"], fault["direction"]) == (
            ends[::-1] if direction == "down" else ends, "both" if direction == "both" else "out")

    return Case(inject, kind, is_place, is_way)


def router(tier, number):
    return lambda fabric, fault: fault["scope"] == "switch" and set() < set(fault["addresses"]) <= set(
        fabric.addresses[getattr(fabric, tier)[number]])


def lossy_uplink(leaf, spine, direction, ratio=0.02):
    return on_uplink(lambda fabric: fabric.lose(leaf, spine, ratio, direction), "lossy",
                     leaf, spine, direction)


def congested_uplink(leaf, spine):
    return on_uplink(lambda fabric: fabric.congest(leaf, spine), "slow", leaf, spine, "up")


def black_hole(leaf, spine):
    return on_uplink(lambda fabric: fabric.swallow_large(leaf, spine), "mtu", leaf, spine, "both")


def dead_spine(spine):
    return Case(lambda fabric: fabric.swallow(spine), "dead", router("spines", spine))


def cut_leaf(leaf):
    return Case(lambda fabric: fabric.cut_uplinks(leaf), "dead", router("leaves", leaf))


def swapped_cables(host, readdress):
    """The two ports also lose packets while their cables are moved."""
    ports = {(f"n{host}", "udp:eth1"), (f"n{host}", "udp:eth2")}

    def ends(fault):
        return {(fault["node"], fault["port"]), (fault["peer"], fault["peer_port"])}

    return Case(lambda fabric: fabric.swap_cables(host, readdress=readdress), "miswired",
                lambda _, fault: ends(fault) == ports, is_effect=lambda _, fault: ends(fault) & ports)


class MappedFleet:
    """Daemons with default settings, once they know every link of the fabric.

    Every diagnosis is scored. A finding goes into `wrong` unless its place is at fault, or has been
    mended and is not yet cleared.
    """

    def __init__(self, fabric, fleet):
        self.fabric = fabric
        self.daemons = fleet.on_hosts(fabric.hosts, *fabric.ports)
        self.asked = self.daemons[1]
        self.injected, self.wrong = [], []
        wait_for("the map", lambda: fabric.is_mapped_by(self.asked), 60, interval=0.5)

    def faults(self):
        faults = network_faults(self.asked.query("diagnose")["faults"])
        self.wrong += [f"{fault['kind']}: {fault['summary']}: {fault['evidence']}" for fault in faults
                       if not any(case.is_place(self.fabric, fault) or case.is_effect(self.fabric, fault)
                                  for case in self.injected)]
        return faults

    def check_every_call(self):
        wrong, self.wrong = self.wrong, []
        assert not wrong, "sound parts were named:\n" + "\n".join(wrong)

    def names(self, faults, cases):
        return len(faults) == len(cases) and all(
            any(fault["kind"] == case.kind and fault["certain"] and case.is_place(self.fabric, fault)
                and case.is_way(self.fabric, fault) for fault in faults) for case in cases)

    def watch(self, what, condition, timeout):
        """Returns the seconds that it took, and the faults then. Prints each new diagnosis."""
        started, seen, last = time.monotonic(), [None], []

        def reached():
            last[:] = self.faults()
            told = [f"{fault['kind']}{'?' * (not fault['certain'])}: {fault['summary']}" for fault in last]
            if told != seen[-1]:
                seen.append(told)
                print(f"    {time.monotonic() - started:4.1f} s: {'; '.join(told) or 'no fault'}")
            return condition(last)

        wait_for(what, reached, timeout, interval=0.5)
        return time.monotonic() - started, last

    def name(self, *cases, timeout=NAMED_WITHIN_S):
        self.injected += cases
        for case in cases:
            case.inject(self.fabric)
        return self.watch("one finding for each fault", lambda faults: self.names(faults, cases), timeout)

    def clear(self):
        self.fabric.mend()
        cleared_s, _ = self.watch("a clean diagnosis", lambda faults: not faults, CLEARED_WITHIN_S)
        self.injected = []
        self.check_every_call()
        return cleared_s
