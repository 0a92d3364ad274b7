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

    def pci(self, address, driver, vendor="0x15b3", device="0x1021", width=16, slot_width=16):
        bridge = f"sys/devices/pci0000:00/bridge-{address}"
        folder = f"{bridge}/{address}"
        self.write(bridge, max_link_width=slot_width, max_link_speed="32.0 GT/s PCIe")
        self.write(folder, vendor=vendor, device=device, numa_node=int(address[5:7], 16) // 128,
                   current_link_width=width, max_link_width=16, max_link_speed="32.0 GT/s PCIe",
                   current_link_speed="32.0 GT/s PCIe", **{"class": "0x020000"})
        self.link(f"sys/bus/pci/devices/{address}", folder)
        self.link(f"{folder}/subsystem", "sys/bus/pci")
        if driver:
            self.link(f"{folder}/driver", f"sys/bus/pci/drivers/{driver}")
        return folder

    def netdev(self, name, device, up=True, speed=1000, link_type=1):
        self.write(f"sys/class/net/{name}", type=link_type, carrier=int(up), speed=speed, mtu=1500,
                   operstate="up" if up else "down", dev_port=0)
        self.link(f"sys/class/net/{name}/device", device)

    def connectx(self, name, address, netdev=None, layer="InfiniBand", up=True, rate=400,
                 firmware="28.39.1002", **pcie):
        """Returns the folder of its port."""
        device, folder = self.pci(address, "mlx5_core", **pcie), f"sys/class/infiniband/{name}"
        verbs = "uverbs" + name.split("_")[1]
        self.write(folder, board_id="MT_0000000838", fw_ver=firmware)
        self.link(f"{folder}/device", device)
        self.write(f"{folder}/ports/1", link_layer=layer, state="4: ACTIVE" if up else "1: DOWN",
                   phys_state="5: LinkUp" if up else "2: Polling", rate=f"{rate} Gb/sec (4X NDR)")
        self.write(f"{folder}/ports/1/gids", **{"0": "fe80:0000:0000:0000:0002:c903:0000:0001",
                                                "1": "fe80:0000:0000:0000:0000:0000:0000:0000"})
        self.write(f"{folder}/ports/1/counters", symbol_error=7)
        self.write(f"sys/class/infiniband_verbs/{verbs}", ibdev=name)
        self.write("dev/infiniband", **{verbs: ""})
        if netdev:
            self.netdev(netdev, device, up, rate * 1000, 32 if layer == "InfiniBand" else 1)
        return f"{folder}/ports/1"
