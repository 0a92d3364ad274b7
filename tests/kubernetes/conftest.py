# SPDX-License-Identifier: BSD-3-Clause
import os
import tempfile
import time
from pathlib import Path

import pytest

from cluster import Cluster
from control_plane import PREPARED, ControlPlane
from lab.dnsmasq import Dnsmasq
from lab.fabrics import LeafSpine
from lab.network import Network


@pytest.fixture(scope="session")
def fabric():
    if os.geteuid() != 0 or not (PREPARED / "sonde.json").exists():
        pytest.skip("run `make test-kubernetes` as root")
    with Network() as network:
        yield LeafSpine(network, leaves=2, spines=2, hosts_per_leaf=2)


@pytest.fixture(scope="session")
def cluster(fabric):
    """Four nodes. The control plane and the name server are on their management switch."""
    host = fabric.management
    host.bring_up("br0", "10.77.0.200/24")
    with tempfile.TemporaryDirectory(prefix="sonde-") as scratch, \
            ControlPlane(host, Path(scratch)) as api, Dnsmasq(host, Path(scratch)) as dns, \
            Cluster(api, dns, fabric.hosts, Path(scratch)) as made:
        dns.start()
        api.start()
        made.start()
        yield made


@pytest.fixture(autouse=True)
def logs(cluster):
    began = time.time()
    yield
    for log in sorted(cluster.folder.glob("pods/*/sonded.log"), key=os.path.getmtime):
        if log.stat().st_mtime >= began:
            print(f"--- {log.parent.name}\n{log.read_text()}")
