# SPDX-License-Identifier: BSD-3-Clause
"""A saved map of a fabric that does not exist."""


def made_map(hosts, rails, hosts_per_leaf, pods=1):
    """Rail R has leaves leafR-N, a spine spineR-P for each pod, and with several pods coreR."""
    leaves = -(-hosts // hosts_per_leaf)
    cables = [(f"leaf{rail}-{leaf}", f"spine{rail}-{leaf * pods // leaves}")
              for rail in range(1, rails + 1) for leaf in range(leaves)]
    cables += [(f"spine{rail}-{pod}", f"core{rail}")
               for rail in range(1, rails + 1) for pod in range(pods) if pods > 1]
    return {
        "version": 1,
        "switches": [{"switch": name} for name in sorted({name for cable in cables for name in cable})],
        "links": [{"from": a, "to": b} for cable in cables for a, b in (cable, cable[::-1])],
        "ports": [{"node": f"n{host}", "port": f"udp:eth{rail}", "rail": str(rail),
                   "switch": f"leaf{rail}-{host // hosts_per_leaf}"}
                  for host in range(hosts) for rail in range(1, rails + 1)]}
