# SPDX-License-Identifier: BSD-3-Clause
"""A throw-away view of this machine to install into, with processes and a network of its own.

/etc, /usr and /var are overlays in memory, and the checkout is hidden. Closing it ends every
process inside and leaves nothing behind.
"""

import os
import re
import subprocess
from pathlib import Path

from lab.programs import ROOT, run, wait_for

ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "LC_ALL": "C.UTF-8",
               "HOME": str(Path.home())}

LAY_OUT = """
mount -t tmpfs -o mode=755 run /run
for folder in etc usr var; do
    mkdir -p /run/layers/$folder/{upper,work}
    test -d "$ADDED/$folder" && lower=$ADDED/$folder:/$folder || lower=/$folder
    mount -t overlay overlay /$folder \
        -o "lowerdir=$lower,upperdir=/run/layers/$folder/upper,workdir=/run/layers/$folder/work"
done
mount -t tmpfs checkout "$CHECKOUT"
mount -t tmpfs tmp /tmp
mkdir -p /run/dev/shm
cp -a /dev/{fd,full,null,random,stderr,stdin,stdout,urandom,zero} /run/dev
mount --bind /run/dev /dev
mount -t sysfs -o ro sysfs /sys
mount --bind -o ro /proc/sys /proc/sys
ip link set lo up
rm -f /var/lib/man-db/auto-update /usr/sbin/policy-rc.d
"""

# It finds no units but a few empty targets, so that it starts nothing of the machine's.
BOOT_SYSTEMD = """
mount -t cgroup2 cgroup2 /sys/fs/cgroup
for folder in /etc/systemd/system /usr/lib/systemd/system{,-generators}; do
    mount -t tmpfs units $folder
done
for target in sysinit basic multi-user network-online shutdown; do
    echo "[Unit]" >/usr/lib/systemd/system/$target.target
done
echo ready
container=sonde exec setpriv --bounding-set -sys_boot,-sys_module,-sys_time \
    /usr/lib/systemd/systemd --unit multi-user.target --log-target null
"""

HOLD = "echo ready; read"


class Namespaces:
    """Those of a shell that has run `script`, which must print "ready"."""

    def __init__(self, launcher, script, **variables):
        self.started = [subprocess.Popen([*launcher, "bash", "-ec", script], cwd="/", text=True,
                                         env={**ENVIRONMENT, **variables},
                                         stdin=subprocess.PIPE, stdout=subprocess.PIPE)]
        assert self.started[0].stdout.readline() == "ready\n"
        self.pid = int(run("pgrep", "--parent", self.started[0].pid).stdout)
        self.prefix = ["nsenter", "--target", str(self.pid), "--all"]

    def path(self, inside):
        """Not for programs that resolve links, as git does: they would end up outside."""
        return Path(f"/proc/{self.pid}/root{inside}")

    def sh(self, script, **options):
        """Returns what the script printed."""
        return run(*self.prefix, "bash", "-e", "-o", "pipefail", "-c", script, env=ENVIRONMENT,
                   **options).stdout.strip()

    def start(self, script):
        self.started.append(subprocess.Popen([*self.prefix, "bash", "-ec", script],
                                             env=ENVIRONMENT, stdin=subprocess.DEVNULL))


def _make_cgroup():
    hierarchy = run("findmnt", "--first-only", "-nt", "cgroup2", "-o", "TARGET").stdout.strip()
    own = re.search(r"^0::(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)[1]
    cgroup = Path(f"{hierarchy}{own}/sonde-test-{os.getpid()}")
    cgroup.mkdir()
    return cgroup


class Sandbox(Namespaces):
    """A context manager. `added` is a folder of unpacked packages to lay over the machine's."""

    def __init__(self, added="/nonexistent", systemd=False):
        self.nodes = []
        self.cgroup = _make_cgroup() if systemd else None
        join = ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', self.cgroup] if systemd else []
        super().__init__([*join, "unshare", "--mount", "--pid", "--net", "--ipc", "--uts",
                          "--cgroup", "--mount-proc", "--kill-child"],
                         LAY_OUT + (BOOT_SYSTEMD if systemd else HOLD),
                         ADDED=str(added), CHECKOUT=str(ROOT))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.kill(self.pid, 9)
        for place in (*self.nodes, self):
            for process in reversed(place.started):
                process.wait()
        if self.cgroup is not None:
            wait_for("empty cgroup",
                     lambda: "populated 0" in (self.cgroup / "cgroup.events").read_text())
            for folder, _, _ in os.walk(self.cgroup, topdown=False):
                os.rmdir(folder)

    def install_debs(self):
        debs = list((ROOT / "build-deb").glob("*.deb"))
        assert debs, "run make deb first"
        run("cp", *debs, self.path("/tmp"))
        self.sh("dpkg --install /tmp/*.deb")

    def node(self, name, host, private):
        """A machine within it, on `host`'s network, that shares all but the `private` folders."""
        self.nodes.append(Namespaces(
            ["nsenter", "--target", str(self.pid), "--mount", "--pid", "--ipc",
             f"--net=/run/netns/{host.namespace}", "unshare", "--mount", "--uts"],
            f"""hostname {name}
                umount /sys
                mount -t sysfs -o ro sysfs /sys
                for folder in {" ".join(private)}; do
                    mount --mkdir -t tmpfs private $folder
                done
                {HOLD}"""))
        return self.nodes[-1]
