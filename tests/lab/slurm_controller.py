# SPDX-License-Identifier: BSD-3-Clause
"""A real slurmctld on a host of its own, whose nodes run no slurmd, and the health check beside it."""

import subprocess

from lab.programs import BUILD, ROOT, wait_for
from lab.unpack import unpack

CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
PluginDir={plugins}
StateSaveLocation={folder}
SlurmctldPidFile={folder}/pid
SlurmdTimeout=0
NodeName={nodes} NodeAddr={addresses}
PartitionName=all Nodes=ALL Default=YES
PartitionName=again Nodes=ALL
"""


class SlurmController:
    """A context manager. Its nodes are n0, n1 and so on."""

    def __init__(self, host, folder, count):
        root = unpack("slurm", ["slurmctld", "slurmd"])
        (plugins,) = root.glob("usr/lib/*/slurm-wlm")
        self.host, self.folder, self.bin = host, folder, folder / "bin"
        self.bin.mkdir(parents=True)
        for program in (root / "usr/bin/sinfo", root / "usr/bin/scontrol", BUILD / "sonde"):
            (self.bin / program.name).symlink_to(program)
        (self.bin / "logger").symlink_to("/bin/true")
        (folder / "slurm.conf").write_text(CONFIG.format(
            plugins=plugins, folder=folder, nodes=f"n[0-{count - 1}]", addresses=f"127.0.1.[1-{count}]"))
        (folder / "health-check.sh").write_text((ROOT / "config/slurm/health-check.sh").read_text().replace(
            "@bindir@", str(self.bin)).replace("/etc/sonde/", f"{folder}/"))
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "LD_LIBRARY_PATH": str(plugins),
                    "PATH": f"{self.bin}:/usr/sbin:/usr/bin"}
        # Slurm resolves no address on a host that has only loopback.
        host.ip("link add br0 type bridge")
        host.bring_up("br0", "10.77.0.1/24")
        self.process = subprocess.Popen([*host.prefix, root / "usr/sbin/slurmctld-wlm", "-D"], env=self.env)

    def __enter__(self):
        try:
            wait_for("slurmctld", lambda: self.host.run("ss", "-Hltn").stdout)
            # A node that has never registered becomes idle only by this way round.
            for change in (["State=DOWN", "Reason=new"], ["State=RESUME"]):
                self.run("scontrol", "update", "NodeName=ALL", *change)
        except AssertionError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def run(self, *command):
        return self.host.run(*command, env=self.env).stdout

    def drained(self):
        """Reasons by node."""
        lines = self.run("sinfo", "-h", "-N", "-t", "drain", "-o", "%N %E").splitlines()
        return dict(line.split(" ", 1) for line in lines)

    def check(self, nodes, **variables):
        """Runs the health check on all these at once, and returns what each said."""
        checks = [subprocess.Popen(
            [*self.host.prefix, "bash", self.folder / "health-check.sh"], stderr=subprocess.PIPE, text=True,
            env={**self.env, "SLURMD_NODENAME": node, "SONDE_SLURM_DIR": str(self.folder / node),
                 **variables}) for node in nodes]
        return [check.communicate(timeout=60)[1] for check in checks]
