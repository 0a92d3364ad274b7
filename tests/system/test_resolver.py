# SPDX-License-Identifier: BSD-3-Clause
"""Members that are listed by host name, under a resolver that hangs, fails or changes its mind."""

import json
import signal

from lab.programs import wait_for
from lab.resolver import Resolver


def answers(daemon, node):
    return daemon.query("fleet", nodes=node, timeout_ms=300)["hosts"][0]["health"] != "unreachable"


def test_a_name_that_hangs_costs_nobody_cluster_time(fleet, network):
    hosts = network.pair()
    with Resolver(hosts, silent=True) as resolver:
        daemons = [resolver.serve(fleet.add(f"n{index}", "--nodes", "n0=10.77.0.1,n1=10.77.0.2,lost.test",
                                            "--window", "250ms", host=host)).start()
                   for index, host in enumerate(hosts)]
        daemons[1].wait_state(timeout=20)
        assert "lost.test" in resolver.asked


def test_names_that_hang_delay_neither_the_others_nor_signals(fleet, network):
    a_host, b_host = hosts = network.pair()
    hanging = {f"h{index}.test" for index in range(40)}
    config = fleet.folder / "config.json"
    config.write_text(json.dumps({"nodes": "n0=a.test,h[0-39]=h[0-39].test,n1=b.test",
                                  "degree": 64, "port": "udp:eth0"}))
    with Resolver(hosts, {"a.test": a_host.address, "b.test": b_host.address}, hanging) as resolver:
        a, b = (resolver.serve(fleet.add(f"n{index}", "--config", config, host=host)).start()
                for index, host in enumerate(hosts))
        # Each lookup hangs for 30 s, which is longer than any wait here.
        wait_for("an answer", lambda: answers(b, "n0") and answers(a, "n1"), 20)
        wait_for("a warning", lambda: "cannot resolve h7.test: the resolver does not answer" in a.log())
        assert "h7.test does not resolve" in json.dumps(a.query("fleet", nodes="h7", timeout_ms=50))
        assert resolver.asked.count("h7.test") == 2
        a.signal(signal.SIGHUP)
        wait_for("the reload", lambda: "reloaded the member list" in a.log(), 10)
        a.signal(signal.SIGTERM)
        assert a.process.wait(10) == 0


def test_a_name_is_tried_again_kept_and_followed(fleet, network):
    a_host, b_host = network.pair()
    b_host.ip("addr add 10.77.0.3/24 dev eth0")

    def start_b(address):
        """It cannot call n0, so n0 must find it."""
        return fleet.add("n1", "--nodes", f"n0=10.77.0.1:1,n1={address}", host=b_host).start()

    with Resolver([a_host], timeout_s=1) as resolver:
        a = resolver.serve(fleet.add("n0", "--nodes", "n0=10.77.0.1,n1=b.test", host=a_host)).start()
        b = start_b("10.77.0.2")
        wait_for("the cause", lambda: "b.test does not resolve" in a.telemetry()["complaints"].get("n1", ""))
        resolver.addresses["b.test"] = "10.77.0.2"
        wait_for("an answer", lambda: answers(a, "n1"))
        assert not a.telemetry()["complaints"]

        resolver.silent = True
        b.kill()
        wait_for("a warning", lambda: "keeping its last address, 10.77.0.2" in a.log())
        b.start()
        wait_for("an answer at the last address", lambda: answers(a, "n1"))

        b.kill()
        resolver.addresses["b.test"], resolver.silent = "10.77.0.3", False
        start_b("10.77.0.3")
        wait_for("an answer at the new address", lambda: answers(a, "n1"))
