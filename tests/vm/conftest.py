# SPDX-License-Identifier: BSD-3-Clause
"""These tests run inside the virtual machine: pytest boots it once and starts again in there."""

import itertools
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from lab import vm
from lab.programs import run

PCI = Path("/sys/bus/pci")
PCI_DEVICE_IDS = {"e1000e": "0x10d3", "igb": "0x10c9"}
_serial = itertools.count()


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config):
    if vm.INSIDE:
        return None
    return vm.run_in_vm([sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--color=no",
                         *map(str, config.invocation_params.args)])


def pytest_runtest_setup():
    if not vm.INSIDE:
        pytest.skip("it runs only in the virtual machine: use `make test-vm`")


@dataclass
class RdmaPort:
    device: str
    interface: str
    address: str


@pytest.fixture
def soft_roce(fleet):
    """Makes Soft-RoCE devices on one bridge. This kernel has them only in its first namespace."""
    made = []

    def ip(*lines):
        run("ip", "-batch", "-", input="\n".join(lines))

    def make(count):
        for _ in range(count):
            n = next(_serial)
            port = RdmaPort(f"rxe{n}", f"roce{n}", f"10.78.0.{n + 1}")
            ip(f"link add {port.interface} type veth peer name leaf{n}",
               f"link set leaf{n} master fabric up", f"link set {port.interface} up",
               f"address add {port.address}/24 dev {port.interface}")
            run("rdma", "link", "add", port.device, "type", "rxe", "netdev", port.interface)
            made.append(port)
        return made[-count:]

    # All addresses are one host's, yet packets between them must cross the bridge.
    for setting in ("accept_local", "arp_ignore"):
        Path("/proc/sys/net/ipv4/conf/all", setting).write_text("1")
    ip("link add fabric type bridge", "link set fabric up")
    yield make
    # Deleting a device waits until nobody has it open.
    for daemon in fleet.daemons.values():
        if daemon.process is not None:
            daemon.kill()
    for port in made:
        run("rdma", "link", "delete", port.device, status=None)
    ip(*(f"link delete {port.interface}" for port in made), "link delete fabric")


@pytest.fixture
def cable():
    """Binds the two NICs of one of vm.CABLES to a driver, and gives their PCI addresses."""
    def bind(model, driver):
        nics = sorted(path for path in (PCI / "devices").iterdir()
                      if (path / "device").read_text().strip() == PCI_DEVICE_IDS[model])
        if not nics:
            pytest.skip(f"this QEMU has no {model} model")
        for nic in nics:
            if (nic / "driver").exists():
                (nic / "driver/unbind").write_text(nic.name)
            (nic / "driver_override").write_text(driver)
            (PCI / "drivers_probe").write_text(nic.name)
            assert (nic / "driver").exists(), run("dmesg").stdout[-1500:]
        return [nic.name for nic in nics]

    return bind
