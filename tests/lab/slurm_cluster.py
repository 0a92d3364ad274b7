# SPDX-License-Identifier: BSD-3-Clause
"""Sets up a sandbox for a real slurmctld and slurmd, whose nodes have four GPUs each."""

from lab.scheduling import A3_HOST

CONFIG = """
ClusterName=test
SlurmUser=root
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm
SlurmdPidFile=/run/slurm/slurmd.pid
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
GresTypes=gpu
AuthInfo=cred_expire=5
Prolog={scripts}/prolog.sh
TaskProlog={scripts}/task-prolog.sh
Epilog={scripts}/epilog.sh
{more}
PartitionName=all Nodes=ALL Default=YES
"""

PRIVATE_FOLDERS = ["/tmp", "/run/slurm", "/run/sonde", "/run/sonde-slurm", "/var/lib/sonde"]


def set_up_slurm(sandbox, hosts, scripts, config):
    """Starts munged, and returns a node for each of `hosts`, by name.

    The sandbox must have Sonde's programs, and its Slurm scripts in the folder `scripts`. `config` is
    the rest of slurm.conf: the controller, the nodes and the logs.
    """
    sandbox.sh("mkdir -p /etc/slurm /etc/sonde /run/munge")
    for path, text in {
        "/etc/slurm/slurm.conf": CONFIG.format(scripts=scripts, more=config),
        "/etc/slurm/gres.conf": "Name=gpu File=/dev/gpu[0-3]\n",
        "/etc/slurm/cgroup.conf": "CgroupPlugin=cgroup/v1\n",
        "/etc/sonde/topology.xml": A3_HOST.read_text(),
    }.items():
        sandbox.path(path).write_text(text)
    sandbox.sh("""ldconfig
                  for name in ctld d stepd; do ln -sf slurm$name-wlm /usr/sbin/slurm$name; done
                  for gpu in 0 1 2 3; do mknod /dev/gpu$gpu c 1 3; done
                  sonde keygen /etc/sonde/key
                  mungekey --keyfile /run/munge/key
                  munged --force --key-file /run/munge/key --log-file /run/munge/log \
                      --seed-file /run/munge/seed""")
    return {name: sandbox.node(name, host, PRIVATE_FOLDERS) for name, host in hosts.items()}
