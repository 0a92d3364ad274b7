# SPDX-License-Identifier: BSD-3-Clause
"""A virtual machine that runs Debian's kernel on this machine's own files, mounted read-only.

It has what the host lacks: Soft-RoCE, hugepages, netem and PCI NICs. Each pair of NICs in CABLES
is joined by a cable of its own, and nothing leads out of the machine. Timing in it means nothing.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from lab.programs import BUILD, ROOT, TEST_DATA, run
from lab.unpack import library_environment, unpack

INSIDE = "SONDE_IN_VM" in os.environ
CABLES = ("e1000e", "igb")
MODULES = ("virtio_pci", "9pnet_virtio", "9p", "crc32_generic", "rdma_rxe", "veth", "bridge",
           "sch_netem", "uio_pci_generic", "igb")

INIT = """#!/busybox sh
/busybox mkdir /bin /host /guest
/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mount -t 9p -o ro,trans=virtio,msize=524288,cache=loose host /host
mount --bind /host /guest
mount -t proc proc /guest/proc
mount -t sysfs sys /guest/sys
mount -t devtmpfs dev /guest/dev
mkdir /guest/dev/shm /guest/dev/hugepages
mount -t hugetlbfs huge /guest/dev/hugepages
for folder in /tmp /run /dev/shm; do mount -t tmpfs tmp /guest$folder; done
for folder in {folders}; do
    mkdir -p "/guest$folder"
    mount --bind "/host$folder" "/guest$folder"
done
ip link set lo up
ulimit -l unlimited
exec switch_root /guest /bin/sh -c {script}
"""


def _modules(guest):
    """The files of MODULES, each after those that it depends on."""
    files = {path.stem.replace("-", "_"): path for path in guest.glob("lib/modules/**/*.ko")}
    ordered = {}

    def add(name):
        if name in files and name not in ordered:
            needs = re.search(rb"\0depends=([^\0]*)", files[name].read_bytes())[1].decode()
            for need in needs.replace("-", "_").split(","):
                add(need)
            ordered[name] = files[name]

    for name in MODULES:
        add(name)
    return ordered.values()


def _make_initramfs(guest, command, folder):
    tree = folder / "tree"
    (tree / "modules").mkdir(parents=True)
    shutil.copy(guest / "bin/busybox", tree)
    for index, module in enumerate(_modules(guest)):
        shutil.copy(module, tree / f"modules/{index:02}-{module.name}")

    settings = {"SONDE_IN_VM": "1", "SONDE_BUILD": BUILD, "PATH": "/usr/sbin:/usr/bin",
                "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1", "LANG": "C.UTF-8",
                "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
                **({"SONDE_TEST_DATA": TEST_DATA} if TEST_DATA else {})}
    words = ["env", *(f"{key}={value}" for key, value in settings.items()), *command]
    script = (f"cd {shlex.quote(os.getcwd())} && {shlex.join(words)} </dev/null; "
              "echo $? >/dev/ttyS1; sleep 0.2; echo o >/proc/sysrq-trigger; sleep 60")
    folders = shlex.join(str(path) for path in (ROOT, BUILD.resolve(), TEST_DATA) if path)
    (tree / "init").write_text(INIT.format(folders=folders, script=shlex.quote(script)))
    (tree / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(tree)) for path in tree.rglob("*"))
    run(tree / "busybox", "cpio", "-o", "-H", "newc", "-F", folder / "initramfs", input=names,
        cwd=tree)
    return folder / "initramfs"


def _nics(models):
    words = []
    for cable, model in enumerate(CABLES):
        for end in range(2 if f'"{model}"' in models else 0):
            name = f"{model}_{end}"
            words += ["-device", f"pcie-root-port,id=slot_{name},chassis={2 * cable + end + 1}",
                      "-netdev", f"hubport,id={name},hubid={cable}",
                      "-device", f"{model},netdev={name},bus=slot_{name},romfile="]
    return words


def run_in_vm(command, timeout=900):
    """Boots, runs `command` as root with its output on ours, and returns its exit status."""
    unpacked = unpack("qemu", ["qemu-system-x86"], backports=True)
    guest = unpack("guest", ["linux-image-amd64", "busybox-static"],
                   only=r"(?:linux-image-\d|busybox)")
    qemu, environment = unpacked / "usr/bin/qemu-system-x86_64", library_environment(unpacked)
    environment["QEMU_MODULE_DIR"] = str(unpacked / "usr/lib/x86_64-linux-gnu/qemu")
    models = run(qemu, "-device", "help", env=environment).stdout
    with tempfile.TemporaryDirectory() as name:
        status = Path(name) / "status"
        sys.stdout.flush()
        subprocess.run([
            qemu, "-L", unpacked / "usr/share/qemu", "-L", unpacked / "usr/share/seabios",
            "-accel", "tcg,thread=multi", "-cpu", "max", "-smp", "2", "-m", "2G", "-M", "q35",
            "-nodefaults", "-display", "none", "-no-reboot",
            "-serial", "stdio", "-serial", f"file:{status}",
            "-kernel", next(guest.glob("boot/vmlinuz-*")),
            "-initrd", _make_initramfs(guest, command, Path(name)),
            "-append", "console=ttyS0 loglevel=1 panic=-1 mitigations=off tsc=reliable "
                       "cryptomgr.notests hugepages=192",
            "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,"
                       "multidevs=remap",
            *_nics(models)], env=environment, stdin=subprocess.DEVNULL, timeout=timeout,
            check=True)
        assert status.read_text().strip(), "the virtual machine stopped before its command did"
        return int(status.read_text())


if __name__ == "__main__":
    sys.exit(run_in_vm(sys.argv[1:]))
