# SPDX-License-Identifier: BSD-3-Clause
"""The Slurm scripts against stand-ins for Slurm's commands. tests/install has the real ones."""

import json
import os
import shutil
import time

import pytest

from lab.programs import ROOT, run

# Answers each call from the file that is named after its command or query, and notes the call.
SONDE = """#!/bin/bash
name=$1; [[ $1 == query ]] && name=$(jq -r .type <<<"$2")
echo "$name $*" >>"${0%/*}/calls"
cat "${0%/*}/$name.json"
! grep -q '"error"' "${0%/*}/$name.json"
"""
pytestmark = pytest.mark.skipif(not shutil.which("jq"), reason="the scripts need jq")


class Node:
    def __init__(self, folder):
        self.folder = folder
        for name, text in {"sonde": SONDE, "sinfo": "#!/bin/sh\necho idle", "logger": "#!/bin/sh\n",
                           "squeue": "#!/bin/sh\necho n1; echo 'n[2-3]'",
                           "scontrol": '#!/bin/sh\necho "scontrol $*" >>"${0%/*}/calls"'}.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        (folder / "calls").touch()

    def answer(self, **replies):
        for name, reply in replies.items():
            (self.folder / f"{name}.json").write_text(json.dumps(reply))

    def calls(self, name):
        return [line for line in (self.folder / "calls").read_text().splitlines()
                if line.startswith(name)]

    def run(self, script, **env):
        copy = self.folder / f"{script}.sh"
        text = (ROOT / "config/slurm" / copy.name).read_text()
        copy.write_text(text.replace("@bindir@", str(self.folder)).replace("/etc/sonde/", "/no/"))
        copy.chmod(0o755)
        return run(copy, input="", env={"SONDE_SLURM_DIR": str(self.folder / "run"), **env}).stdout


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path)
    node.answer(alloc={"lease": "ab", "env": {"NCCL_IB_HCA": "=mlx5_0:1"}, "warnings": []})
    return node


def test_the_prolog_names_the_jobs_nodes_and_a_batch_step_of_several_is_not_steered(node):
    node.run("prolog", SLURM_JOB_ID="5", SLURM_JOB_GPUS="0", SLURM_NODELIST="n[1-2]")
    assert "--nodes n[1-2] --job job5.0" in node.calls("alloc")[0]
    assert "NCCL_IB_HCA" in node.run("task-prolog", SLURM_JOB_ID="5", SLURM_JOB_NUM_NODES="1")
    assert node.run("task-prolog", SLURM_JOB_ID="5", SLURM_JOB_NUM_NODES="2") == ""


def test_a_job_of_one_node_has_its_lease_whatever_slurm_calls_the_node(node):
    node.run("prolog", SLURM_JOB_ID="5", SLURM_JOB_GPUS="0", SLURM_NODELIST="alias")
    assert "--nodes" not in node.calls("alloc")[0]


def test_why_a_rail_is_left_out_reaches_the_job_as_one_line_of_text(node):
    node.answer(alloc={"lease": "ab", "env": {}, "left_out": [
        {"nic": "eth1", "rail": "0", "reason": "$(x)\nexport A=b"},
        {"nic": None, "rail": "1", "reason": "c"}]})
    node.run("prolog", SLURM_JOB_ID="5", SLURM_JOB_GPUS="0")
    text = "eth1: $(x) export A=b; rail 1: c"
    assert node.run("task-prolog", SLURM_JOB_ID="5", SLURM_JOB_NUM_NODES="2").splitlines() == [
        f"print sonde: this job runs without {text}"]
    assert node.run("task-prolog", SLURM_JOB_ID="5", SLURM_STEP_ID="0").splitlines() == [
        "export SONDE_LEASE=ab", f"export SONDE_LEFT_OUT={text}", "export SONDE_SET=;SONDE_LEASE=ab;"]


@pytest.mark.parametrize("reply", [{"code": "no_common_rail", "error": "why\nnot"},
                                   {"lease": "ab", "env": {}, "rails": None, "not_steered": "why\nnot"}])
def test_a_batch_job_is_told_why_it_has_no_rails(node, reply):
    node.answer(alloc=reply)
    node.run("prolog", SLURM_JOB_ID="5", SLURM_JOB_GPUS="0")
    assert node.run("task-prolog", SLURM_JOB_ID="5", SLURM_JOB_NUM_NODES="2") == "print sonde: why not\n"
    assert "why" not in node.run("task-prolog", SLURM_JOB_ID="5", SLURM_STEP_ID="0")


def test_a_requeued_job_does_not_inherit_a_lease_that_the_epilog_left(node):
    node.run("prolog", SLURM_JOB_ID="5", SLURM_JOB_GPUS="0", SLURM_NODELIST="n[1-2]",
             SLURM_JOB_RESTART_COUNT="1")
    release, take = node.calls("alloc")
    assert "--release --owner job5" in release and "--job job5.1" in take


def test_another_hosts_topology_steers_no_job(node):
    node.answer(alloc={"lease": "ab", "env": {"NCCL_SOCKET_IFNAME": "=eth9"}, "nics_absent": True})
    node.run("prolog", SLURM_JOB_ID="5", SLURM_JOB_GPUS="0")
    said = node.run("task-prolog", SLURM_JOB_ID="5")
    assert "SONDE_LEASE=ab" in said and "eth9" not in said


def test_mig_numbers_are_not_taken_for_gpus(node):
    node.run("prolog", SLURM_JOB_ID="5", SLURM_JOB_GPUS="3", CUDA_VISIBLE_DEVICES="MIG-5c89852c")
    assert node.calls("alloc") == [] and node.run("task-prolog", SLURM_JOB_ID="5") == ""


def test_a_components_tasks_find_its_lease_by_the_leaders_id(node):
    node.run("prolog", SLURM_JOB_ID="6", SLURM_HET_JOB_ID="5", SLURM_JOB_GPUS="0")
    assert "--nodes n1,n[2-3] --job job5.0" in node.calls("alloc")[0]
    assert "SONDE_LEASE=ab" in node.run("task-prolog", SLURM_JOB_ID="5", SLURM_STEP_ID="0")
    node.run("epilog", SLURM_JOB_ID="6")
    assert list((node.folder / "run").iterdir()) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
def test_the_task_prolog_runs_in_an_image_that_has_only_a_shell_and_the_listed_mounts(node, tmp_path):
    image, shared = tmp_path / "image", ROOT / "config"
    node.run("prolog", SLURM_JOB_ID="5", SLURM_JOB_GPUS="0")
    for path in ["/bin/sh", *(word for word in run("ldd", "/bin/sh").stdout.split() if word[0] == "/")]:
        (image / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, image / path[1:])
    mounts = ""
    for line in (shared / "slurm/enroot.fstab").read_text().splitlines():
        if line[0] != "#":
            source, target, _, options = line.replace("@shared@", str(shared)).split()
            inside = image / target[1:]
            inside.parent.mkdir(parents=True, exist_ok=True)
            inside.touch() if "x-create=file" in options else inside.mkdir()
            mounts += f"mount --bind {source.replace('/run/sonde-slurm', f'{tmp_path}/run')} {inside}; "
    said = run("unshare", "--mount", "sh", "-ec",
               f"{mounts} SLURM_JOB_ID=5 chroot {image} /bin/sh {shared}/slurm/task-prolog.sh")
    assert "export NCCL_IB_HCA==mlx5_0:1" in said.stdout and said.stderr == ""


def ail(node, peers_ailing, for_s):
    def host(ails):
        return {"ports": [{"port": "rail0", "health": "down" if ails else "healthy"}]}

    node.answer(get_telemetry={"telemetry": {"node": "n0", "ports": [
                    {"port": "rail0", "unhealthy_for_ns": for_s * 10**9}]}},
                members={"members": [f"n{n}" for n in range(200)],
                         "states": {f"n{n}": "active" if n < 20 else "absent" for n in range(200)}},
                fleet={"hosts": [host(n < peers_ailing) for n in range(16)]}, diagnose={"faults": []})
    node.run("health-check", SLURMD_NODENAME="n0")
    return len(node.calls("diagnose"))


def test_a_rail_outage_is_seen_from_a_few_peers_without_a_diagnosis(node):
    assert ail(node, peers_ailing=15, for_s=300) == 0
    asked = json.loads(node.calls("fleet")[0].split(" ", 2)[2])["nodes"]
    assert len(asked) == 16 and all(0 < int(name[1:]) < 20 for name in asked)
    assert node.calls("scontrol") == []


def test_a_diagnosis_that_drains_nobody_is_repeated_ever_more_seldom(node):
    assert ail(node, peers_ailing=0, for_s=300) == 1
    assert ail(node, peers_ailing=0, for_s=360) == 1
    (node.folder / "run/diagnosed").write_text(f"{int(time.time()) - 400}\n")
    assert ail(node, peers_ailing=0, for_s=700) == 2
