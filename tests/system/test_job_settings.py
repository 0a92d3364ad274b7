# SPDX-License-Identifier: BSD-3-Clause
"""NCCL's files as NCCL writes them, and settings that are never worse than none."""

import json
import os
from xml.etree import ElementTree

import pytest

from lab.fake_host import FakeHost
from lab.programs import BUILD, ROOT, run, sonde
from lab.scheduling import TWO_SOCKET_HOST


def gpu(bus):
    return f"<pci busid='{bus}:00.0' class='0x030200' vendor='0x10de'><gpu/></pci>"


def net(name, port=1, speed=400000, gdr=1):
    return f"<net name='{name}' port='{port}' speed='{speed}' gdr='{gdr}'/>"


def card(bus, *nets, ids="class='0x020700' vendor='0x15b3'"):
    return f"<pci busid='{bus}:00.0' {ids}><nic>{''.join(nets)}</nic></pci>"


def cpu(*parts, attributes="numaid='0'"):
    return f"<cpu {attributes}>{''.join(parts)}</cpu>"


def switch(*parts):
    return f"<pci class='0x060400'>{''.join(parts)}</pci>"


@pytest.fixture
def write(tmp_path):
    def write(*cpus):
        (tmp_path / "nccl.xml").write_text(f"<system version='1'>{''.join(cpus)}</system>")
        return tmp_path / "nccl.xml"

    return write


def alloc(*files, words=()):
    return json.loads(sonde("alloc", "--json", "--policy", "round-robin", *words,
                            *(f"--topology={file}" for file in files)).stdout)


ETHERNET = "class='0x020000' vendor='0x15b3'"
VERBS_HOSTS = {
    "a running port number": [card("e2", net("mlx5_4"), net("mlx5_5", port=2))],
    "direct paths": [card("e2", net("mlx5_4_dma")), card("e3", net("mlx5_5_dma"))],
    "merged": [card("e2", net("mlx5_4_dma+mlx5_5_dma", speed=800000))],
    "merged and apart": [card("e2", net("mlx5_4+mlx5_5", speed=800000), net("mlx5_4")),
                         card("e3", net("mlx5_5"))],
    "NVSwitch ports": [card("d0", *(net(f"mlx5_{n}", speed=100000) for n in range(4))),
                       switch(gpu("e0"), card("e2", net("mlx5_4")), card("e3", net("mlx5_5")))],
    "a storage card": [card("d0", net("mlx5_0"), ids=ETHERNET),
                       card("e2", net("mlx5_4")), card("e3", net("mlx5_5"))],
}


@pytest.mark.parametrize("name", VERBS_HOSTS)
def test_rdma_rails_are_named_as_verbs_knows_them_and_never_as_sockets(write, name):
    assert alloc(write(cpu(gpu("e1"), *VERBS_HOSTS[name])))["env"] == {
        "NCCL_IB_HCA": "=mlx5_4:1,mlx5_5:1", "UCX_NET_DEVICES": "mlx5_4:1,mlx5_5:1"}


def test_a_job_on_this_hosts_gpus_is_not_sent_to_nics_that_are_all_missing(tmp_path):
    ElementTree.parse(TWO_SOCKET_HOST).write(tmp_path / "host.xml")
    here = {**os.environ, "HWLOC_XMLFILE": str(tmp_path / "host.xml"), "HWLOC_THISSYSTEM": "1"}
    done = run(BUILD / "sonde", "alloc", "--env", "--topology", TWO_SOCKET_HOST, env=here)
    assert "NCCL" not in done.stdout and "this host has none of these NICs" in done.stderr


@pytest.mark.parametrize("name, ids, word", [
    ("cxi2", "vendor='0x17db'", "Slingshot"), ("cxi2", "", "Slingshot"),
    ("rdmap79s0", "vendor='0x1d0f' device='0xefa1'", "EFA")])
def test_where_variables_steer_nothing_there_are_none_and_it_is_said(write, name, ids, word):
    done = sonde("alloc", "--env", "--topology", write(cpu(gpu("e1"), card("e2", net(name), ids=ids))))
    assert done.stdout == "" and f"on {word}" in done.stderr


def test_link_layers_are_never_mixed(write):
    reply = alloc(write(cpu(gpu("e1"), *VERBS_HOSTS["a storage card"])), words=["--fabric-nics=mlx*"])
    assert reply["env"] == reply["gpus"][0]["env"] == {}
    assert "another kind of network" in reply["not_steered"]


def test_an_interface_under_every_cpu_is_one_of_unknown_place(write):
    loose = f"<nic>{net('tun3', port=0, speed=10000, gdr=0)}</nic>"
    reply = alloc(write(cpu(gpu("e1"), loose), cpu(gpu("f1"), loose, attributes="numaid='1'")))
    assert reply["env"]["NCCL_SOCKET_IFNAME"] == "=tun3" and "NCCL_IB_HCA" not in reply["env"]
    assert {each["distance"] for gpu in reply["gpus"] for each in gpu["channels"]} == {"SYS"}


def test_a_dump_of_a_rack_is_read_one_host_at_a_time(write):
    reply = alloc(write(*(cpu(gpu(f"e{numa}"), card(f"f{numa}", net(f"mlx5_{numa}")),
                              attributes=f"host_hash='{host}' numaid='{numa}'")
                          for numa in range(2) for host in ("0x7", "0x9"))))
    assert len(reply["gpus"]) == len(reply["nics"]) == 2
    assert any("host_hash" in reason for reason in reply["reasons"])


def test_a_file_that_places_no_nic_leaves_the_tree_alone(write):
    assert alloc(write(cpu(gpu("04"), gpu("07"))), TWO_SOCKET_HOST)["gpus"] == alloc(
        TWO_SOCKET_HOST)["gpus"]


def test_a_name_that_the_host_has_changed_gives_way(write):
    reply = alloc(write(cpu(switch(gpu("10"), card("03", net("ibold"))))), TWO_SOCKET_HOST,
                  words=["--gpus=10:00.0"])
    assert reply["gpus"][0]["channels"][0] == {"nic": "mlx5_1", "pci": "0000:03:00.0",
                                               "distance": "PIX"}


@pytest.mark.parametrize("name, nics, hca", [
    ("port-number", ["mlx5_0", "mlx5_1"], "=mlx5_0:1,mlx5_1:1"), ("dma", ["mlx5_0"], "=mlx5_0:1"),
    ("merged", ["mlx5_0", "mlx5_1"], "=mlx5_0:1,mlx5_1:1"), ("slingshot", ["cxi0"], None),
    ("sockets", ["vpn0", "wlan0"], None), ("socket-nic-twice", ["eth0"], None),
    ("two-trays", ["mlx5_0"], "=mlx5_0:1"),
    ("nvswitch-ports", ["mlx5_0", "mlx5_1"], "=mlx5_0:1,mlx5_1:1")])
def test_reported_files(test_data, name, nics, hca):
    reply = alloc(test_data / f"cases/nccl/{name}.xml")
    assert ([nic["nic"] for nic in reply["nics"]], reply["env"].get("NCCL_IB_HCA")) == (nics, hca)


def test_reported_file_of_gpus_alone(test_data):
    host = test_data / "topologies/hwloc/turin-4gpu-nvml.xml"
    assert alloc(test_data / "cases/nccl/gpus-only.xml", host)["gpus"] == alloc(host)["gpus"]


@pytest.mark.parametrize("config", ["named.conf", ".nccl.conf"])
def test_the_topology_is_found_through_nccls_config_files(write, tmp_path, config):
    path = write(cpu(gpu("e1"), card("e2", net("mlx5_4"))))
    (tmp_path / config).write_bytes(f"#NCCL_TOPO_FILE=no\r\nNCCL_TOPO_FILE={path}\r\n".encode())
    env = {"HOME": str(tmp_path), "NCCL_CONF_FILE": str(tmp_path / config) * (config[0] != ".")}
    assert "mlx5_4" in sonde("topo", env=env).stdout
    path.unlink()
    assert f"{config} names the topology" in sonde("topo", env=env, status=None).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
def test_on_a_live_host_jobs_get_its_working_rails_and_no_storage_card_in_their_place(tmp_path):
    host = FakeHost(tmp_path / "root")
    for n in range(4):
        host.connectx(f"mlx5_{n}", f"0000:2{n}:00.0", up=n != 2)
    host.connectx("mlx5_4", "0000:30:00.0", rate=200, device="0x101b")
    gpus = ElementTree.parse(TWO_SOCKET_HOST)
    for parent in gpus.iter():
        parent[:] = [child for child in parent if not child.get("pci_type", "").startswith("02")]
    gpus.write(tmp_path / "gpus.xml")
    script = 'mount --bind "$0/sys" /sys; mount --bind "$0/dev" /dev; exec "$@"'
    done = run("unshare", "--mount", "--net", "sh", "-ec", script, host.root, BUILD / "sonde", "alloc",
               "--local", "--json", "--policy", "round-robin",
               env={**os.environ, "HWLOC_XMLFILE": str(tmp_path / "gpus.xml"), "HWLOC_THISSYSTEM": "1"})
    assert json.loads(done.stdout)["env"]["NCCL_IB_HCA"] == "=mlx5_0:1,mlx5_1:1,mlx5_3:1"


OURS = {"NCCL_IB_HCA": "=mlx5_1:1", "UCX_NET_DEVICES": "mlx5_1:1"}


def by_eval(env, folder):
    script = 'eval "$("$0" alloc --topology "$1" --gpus 0 --env)"; env'
    lines = run("sh", "-c", script, BUILD / "sonde", TWO_SOCKET_HOST, env=env, cwd=folder).stdout
    return dict(line.split("=", 1) for line in lines.splitlines())


def by_task_prolog(env, folder):
    """With no programs on its path, as in a bare container."""
    (folder / "7").write_text("".join(f"export {name}={value}\n" for name, value in OURS.items()))
    slurm = {"SONDE_SLURM_DIR": str(folder), "SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "PATH": "/no"}
    done = run("/bin/sh", ROOT / "config/slurm/task-prolog.sh", env=env | slurm, cwd=folder)
    assert done.stderr == ""
    env = dict(env)
    for verb, rest in (line.split(" ", 1) for line in done.stdout.splitlines()):
        env.update([rest.split("=", 1)]) if verb == "export" else env.pop(rest, None)
    return env


@pytest.mark.parametrize("apply", [by_eval, by_task_prolog])
@pytest.mark.parametrize("given, files, expected", [
    ({}, {}, OURS),
    ({"NCCL_IB_HCA": "^mlx5_2"}, {}, OURS | {"NCCL_IB_HCA": "^mlx5_2"}),
    ({"NCCL_IB_HCA": ""}, {}, OURS | {"NCCL_IB_HCA": ""}),
    ({}, {".nccl.conf": "# NCCL_IB_HCA=a\nNCCL_IB_HCA_X=b\n"}, OURS),
    ({}, {".nccl.conf": "A=1\r\nNCCL_IB_HCA=mlx5"}, {"UCX_NET_DEVICES": "mlx5_1:1"}),
    ({"NCCL_CONF_FILE": "site"}, {"site": "NCCL_IB_HCA=mlx5\n"}, {"UCX_NET_DEVICES": "mlx5_1:1"}),
    ({}, {"ucx.conf": "UCX_NET_DEVICES = all\n"}, {"NCCL_IB_HCA": "=mlx5_1:1"}),
    ({"UCX_TLS": "tcp,self"}, {}, {"NCCL_IB_HCA": "=mlx5_1:1"}),
    ({"SONDE_STEER": "0"}, {}, {}),
    ({"NCCL_IB_HCA": "=far:1", "NCCL_SOCKET_IFNAME": "=far",
      "SONDE_SET": ";NCCL_IB_HCA==far:1;NCCL_SOCKET_IFNAME==far;"}, {}, OURS),
    ({"NCCL_IB_HCA": "=mine", "SONDE_SET": ";NCCL_IB_HCA==far:1;"}, {}, OURS | {"NCCL_IB_HCA": "=mine"}),
    ({"NCCL_IB_HCA": "=far:1", "SONDE_SET": ";NCCL_IB_HCA==far:1;", "SONDE_STEER": "0"}, {}, {}),
], ids=range(12))
def test_what_the_user_or_the_site_has_set_stands(tmp_path, apply, given, files, expected):
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    after = apply({"HOME": str(tmp_path), "PATH": os.environ["PATH"], **given}, tmp_path)
    assert {name: after[name] for name in [*OURS, "NCCL_SOCKET_IFNAME"] if name in after} == expected
