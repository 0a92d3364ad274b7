# SPDX-License-Identifier: BSD-3-Clause
"""The sysfs, /proc and /dev files of a GPU host, for --sysroot."""

import os


class FakeHost:
    def __init__(self, root):
        self.root = root
        self.write("sys/class/net/lo", type=772, carrier=1)
        self.write("sys/class/dmi/id", product_serial="SN-1234")

    def write(self, folder, **files):
        path = self.root / folder
        path.mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (path / name).write_text(f"{value}\n")
        return path

    def link(self, name, target):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        os.symlink(self.write(target), self.root / name)

    def pci(self, address, driver, vendor="0x15b3", device="0x1021", width=16, slot_width=16,
            switch=None, pci_class="0x020000"):
        """Functions with the same `switch` share a root port."""
        bridge = f"sys/devices/pci0000:00/{f'switch-{switch}/' if switch else ''}bridge-{address}"
        folder = f"{bridge}/{address}"
        self.write(bridge, max_link_width=slot_width, max_link_speed="32.0 GT/s PCIe")
        self.write(folder, vendor=vendor, device=device, numa_node=int(address[5:7], 16) // 128,
                   current_link_width=width, max_link_width=16, max_link_speed="32.0 GT/s PCIe",
                   current_link_speed="32.0 GT/s PCIe", **{"class": pci_class})
        self.link(f"sys/bus/pci/devices/{address}", folder)
        self.link(f"{folder}/subsystem", "sys/bus/pci")
        if driver:
            self.link(f"{folder}/driver", f"sys/bus/pci/drivers/{driver}")
        return folder

    def netdev(self, name, device, up=True, speed=1000, link_type=1):
        self.write(f"sys/class/net/{name}", type=link_type, carrier=int(up), speed=speed, mtu=1500,
                   operstate="up" if up else "down", dev_port=0)
        self.link(f"sys/class/net/{name}/device", device)

    def gpu(self, address, switch):
        self.pci(address, "nvidia", "0x10de", "0x2330", switch=switch, pci_class="0x030200")

    def upper(self, name, *lowers):
        """A VLAN, bond or macvlan."""
        self.write(f"sys/class/net/{name}", type=1, carrier=1, mtu=1500, operstate="up")
        for lower in lowers:
            self.link(f"sys/class/net/{lower}/upper_{name}", f"sys/class/net/{name}")

    def default_route(self, netdev):
        self.write("proc/net", route=f"Iface\n{netdev} 00000000 0100000A 0003 0 0 0 00000000")

    def gids(self, port, *entries):
        """Each entry is a netdev and an address, or None for a slot that is empty or hidden."""
        for slot, entry in enumerate(entries):
            netdev, address = entry or ("", "::")
            self.write(f"{port}/gids", **{str(slot): address if ":" in address else "::ffff:" + address})
            if entry:
                self.write(f"{port}/gid_attrs/ndevs", **{str(slot): netdev})
                self.write(f"{port}/gid_attrs/types", **{str(slot): "RoCE v2"})

    def rdma_port(self, name, number, device, layer, up=True, rate=200):
        self.write(f"sys/class/infiniband/{name}", board_id="MT_0000000838")
        if not (self.root / f"sys/class/infiniband/{name}/device").exists():
            self.link(f"sys/class/infiniband/{name}/device", device)
        port = f"sys/class/infiniband/{name}/ports/{number}"
        self.write(port, link_layer=layer, state="4: ACTIVE" if up else "1: DOWN",
                   phys_state="5: LinkUp" if up else "3: Disabled", rate=f"{rate} Gb/sec")
        return port

    def verbs_file(self, name, number):
        self.write(f"sys/class/infiniband_verbs/uverbs{number}", ibdev=name)
        self.write("dev/infiniband", **{f"uverbs{number}": ""})

    def connectx(self, name, address, netdev=None, layer="InfiniBand", up=True, rate=400,
                 firmware="28.39.1002", board="MT_0000000838", **pcie):
        """Returns the folder of its port."""
        device, folder = self.pci(address, "mlx5_core", **pcie), f"sys/class/infiniband/{name}"
        self.write(folder, board_id=board, fw_ver=firmware)
        self.link(f"{folder}/device", device)
        self.write(f"{folder}/ports/1", link_layer=layer, state="4: ACTIVE" if up else "1: DOWN",
                   phys_state="5: LinkUp" if up else "2: Polling", rate=f"{rate} Gb/sec (4X NDR)")
        self.write(f"{folder}/ports/1/gids", **{"0": "fe80:0000:0000:0000:0002:c903:0000:0001",
                                                "1": "fe80:0000:0000:0000:0000:0000:0000:0000"})
        self.write(f"{folder}/ports/1/counters", symbol_error=7)
        self.verbs_file(name, name.split("_")[-1])
        if netdev:
            self.netdev(netdev, device, up, rate * 1000, 32 if layer == "InfiniBand" else 1)
        return f"{folder}/ports/1"
