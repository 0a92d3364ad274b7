# SPDX-License-Identifier: BSD-3-Clause
"""sonde-pktgen, aimed at a daemon that only reflects."""

import json

from lab.daemon import free_ports
from lab.programs import BUILD, run


def pktgen(*words, host=None, **options):
    return run(*(host.prefix if host else []), BUILD / "sonde-pktgen", *words, **options)


def report(*words, **options):
    return json.loads(pktgen(*words, "--json", **options).stdout)


def memif_reflector(fleet, *arguments, client=""):
    """Starts a daemon, and returns it with the words that aim sonde-pktgen at it."""
    nodes = "n0=127.0.0.1:{},pktgen=127.0.0.1:{}".format(*free_ports(2))
    link = f"dpdk:net_memif0,socket={fleet.folder}/memif"
    daemon = fleet.add("n0", "--nodes", nodes, "--cadence", "0", "--port", f"{link},role=server",
                       *arguments).start()
    return daemon, ["--nodes", nodes, "--key-file", fleet.key, "--target", "n0",
                    "--port", link + client, "--timeout", "30s"]
