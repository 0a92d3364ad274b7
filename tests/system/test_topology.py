# SPDX-License-Identifier: BSD-3-Clause
"""`sonde topo` and `sonde alloc` without a daemon."""

import json
import os
import re

import pytest

from lab.programs import run, sonde
from lab.scheduling import A3_HOST, TWO_SOCKET_HOST, channels_by_nic


def alloc(topology, *words, **options):
    return json.loads(sonde("alloc", "--topology", topology, "--json", *words, **options).stdout)


def distances(*words):
    gpus = json.loads(sonde("topo", "--json", *words).stdout)["gpus"]
    return {gpu["pci"]: {nic["nic"]: nic["distance"] for nic in gpu["nics"]} for gpu in gpus}


def nics_of(gpu):
    return sorted(channel["nic"] for channel in gpu["channels"])


def test_tells_gpus_and_fabric_nics_from_the_rest_and_measures_between_them():
    assert distances("--topology", TWO_SOCKET_HOST) == {
        "0000:04:00.0": {"mlx5_1": "PIX", "mlx5_10": "SYS"},
        "0000:07:00.0": {"mlx5_1": "PXB", "mlx5_10": "SYS"},
        "0000:10:00.0": {"mlx5_1": "NODE", "mlx5_10": "SYS"},
        "0000:80:00.0": {"mlx5_1": "SYS", "mlx5_10": "PHB"},
    }
    text = sonde("topo", "--topology", TWO_SOCKET_HOST).stdout
    table = [line.split() for line in text.splitlines()]
    assert "mlx5_1 0000:03:00.0 ib0 504.0 PIX PXB NODE SYS".split() in table
    assert "mlx5_0 0000:10:01.0 not on the rails' link layer".split() in table


def test_users_override_the_roles():
    host = ["--topology", TWO_SOCKET_HOST]
    assert distances(*host, "--gpu-devices", "10:00.0", "--fabric-nics", "mlx5_?, eno1",
                     "--management-nics", "ib0") == {
        "0000:10:00.0": {"eno1": "NODE", "mlx5_0": "PHB"}}
    assert '"mlx5_7"' in sonde("topo", *host, "--fabric-nics", "mlx5_7", status=2).stderr


@pytest.mark.parametrize("policy, nics_per_gpu", [("nearest", 1), ("round-robin", 4)])
def test_a3_gets_eight_channels_on_each_nic(policy, nics_per_gpu):
    reply = alloc(A3_HOST, "--channels", 4, "--policy", policy)
    assert channels_by_nic(reply) == {"eth1": 8, "eth2": 8, "eth3": 8, "eth4": 8}
    assert {len(set(nics_of(gpu))) for gpu in reply["gpus"]} == {nics_per_gpu}
    assert reply["env"]["NCCL_GPUDIRECTTCPX_SOCKET_IFNAME"] == "eth1,eth2,eth3,eth4"


def test_reach_numa_never_crosses_a_socket():
    reply = alloc(A3_HOST, "--channels", 4, "--policy", "round-robin", "--reach", "numa")
    assert [nics_of(gpu) for gpu in reply["gpus"]] == (
        4 * [["eth1", "eth1", "eth2", "eth2"]] + 4 * [["eth3", "eth3", "eth4", "eth4"]])


@pytest.mark.parametrize("words, arithmetic", [
    ([], "8 channels = 64 needed, but 4 NICs in reach x a cap of 8 = 32 free"),
    (["--gpus", "0-1,4", "--reach", "nearest"], "8 channels = 24 needed, but 2 NICs"),
    (["--gpus", "0-2,7", "--reach", "numa"], "3 GPUs (0,1,2) x 8 channels = 24 needed, but 2 NICs"),
])
def test_too_many_channels_are_refused_with_the_arithmetic(words, arithmetic):
    done = sonde("alloc", "--topology", A3_HOST, "--channels", 8, "--max-per-nic", 8, *words,
                 status=1)
    assert arithmetic in done.stderr and done.stdout == ""


def test_settings_name_nics_exactly():
    reply = alloc(TWO_SOCKET_HOST, "--gpus", "80:00.0,0")
    assert reply["env"] == {"NCCL_IB_HCA": "=mlx5_1:1,mlx5_10:2",
                            "UCX_NET_DEVICES": "mlx5_1:1,mlx5_10:2"}
    assert sonde("alloc", "--topology", TWO_SOCKET_HOST, "--for-gpu", 3).stdout.splitlines() == [
        "export NCCL_IB_HCA='=mlx5_10:2'", "export UCX_NET_DEVICES='mlx5_10:2'",
        "export SONDE_SET=';NCCL_IB_HCA==mlx5_10:2;UCX_NET_DEVICES=mlx5_10:2;'",
        "export SONDE_CPUS='1'"]


def test_a_strange_name_stays_text_under_eval(tmp_path):
    name = "eth'$(echo run)`echo run`;\\ *"
    host = tmp_path / "host.xml"
    host.write_text(A3_HOST.read_text().replace("eth1", name))
    lines = sonde("alloc", "--topology", host, "--for-gpu", 0).stdout
    assert run("sh", "-c", 'eval "$1"; printf %s "$UCX_NET_DEVICES"', "sh", lines).stdout == name


@pytest.mark.parametrize("host", [A3_HOST, TWO_SOCKET_HOST], ids=["nccl", "hwloc"])
@pytest.mark.parametrize("save", [
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
    lambda text: text.replace('"', "'").encode(),
    lambda text: ("<!-- licence -->\n\n" + text).encode(),
    lambda text: re.sub(r' complete_\w+="\w+"', "", text).encode(),
], ids=["notepad", "utf-16", "single-quotes", "comment-first", "trimmed"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, host, save):
    (tmp_path / "saved.xml").write_bytes(save(host.read_text()))
    assert alloc(tmp_path / "saved.xml") == alloc(host)


@pytest.mark.parametrize("text, complaint", [
    ("", "bad.xml:1: no element found"),
    (A3_HOST.read_text()[:700], "give whole XML"),
    ("<html/>", "it starts with <html>"),
    ("<system>\n<cpu>\n<pci busid='gpu0'/></cpu></system>", "bad.xml:3: <pci> needs a busid"),
    ("<system><cpu>" + 2 * "<pci busid='3b:00.0'/>" + "</cpu></system>", "listed twice"),
    ("<system><cpu>" + 99 * "<pci>", "over 8 switches"),
    ("<topology>" + 99 * "<object>", "nested over 64 deep"),
    (TWO_SOCKET_HOST.read_text().replace('version="2.0"', 'version="9.0"'), "format of hwloc 2"),
    ("<topology><object type='PU' os_index='4000000000'/></topology>", "needs an os_index"),
    ("<system><cpu affinity=',f'/></system>", "affinity starts with a comma"),
], ids=range(10))
def test_a_bad_file_is_refused_in_words(tmp_path, text, complaint):
    (tmp_path / "bad.xml").write_text(text)
    assert complaint in sonde("topo", "--topology", tmp_path / "bad.xml", status=2).stderr


@pytest.mark.parametrize("words", [["--gpus", "8"], ["--gpus", "1,0-2"], ["--policy", "best"],
                                   ["--channels", "0"], ["--release", "--owner", "a"]])
def test_wrong_usage_exits_with_2(words):
    assert sonde("alloc", "--topology", A3_HOST, *words, status=2).stdout == ""


def test_an_installed_nccl_file_gives_the_layout_and_the_live_host_the_names(tmp_path):
    declared = tmp_path / "nccl.xml"
    declared.write_text("<system><cpu numaid='0'><pci><pci busid='0000:10:00.0'/>"
                        "<pci busid='0000:03:00.0'/></pci></cpu></system>")
    live = tmp_path / "live.xml"
    env = {**os.environ, "NCCL_TOPO_FILE": str(declared), "HWLOC_XMLFILE": str(live)}
    live.write_text("\n".join(
        line for line in TWO_SOCKET_HOST.read_text().split("\n") if "<!--" not in line))
    reply = json.loads(sonde("alloc", "--local", "--gpus", "10:00.0", "--json", env=env).stdout)
    assert reply["gpus"][0]["channels"][0] == {
        "nic": "mlx5_1", "pci": "0000:03:00.0", "distance": "PIX"}


def address(short):
    """Fills in a zero domain and :00.0, or :00:00.0 after a domain."""
    if len(short) == 4:
        return f"{short}:00:00.0"
    return f"0000:{short}" + ("" if ":" in short else ":00.0")


P4D = [f"{bus}:1c.0 {bus}:1d.0 > {bus}:1b.0" for bus in ("10", "20", "90", "a0")]
P5 = [f"{gpu:x} > " + " ".join(f"{gpu - back:x}" for back in range(1, 5))
      for gpu in range(0x53, 0xcb, 0x11)]
G5 = [f"00:{slot:x}.0" for slot in range(0x16, 0x1e)]
# "GPUs > the NICs that they use", by address or by name.
REAL_HOSTS = {
    "hwloc/turin-4gpu-nvml": {"PXB": ["06 > mlx5_0", "16 > mlx5_3", "96 > mlx5_4", "e6 > mlx5_5"]},
    "hwloc/aws-p5.48xl": {"PIX": P5},
    "hwloc/aws-p6-b200.48xl": {
        "PIX": ["51 52 > 4f 50", "62 63 > 60 61", "75 76 > 71 72", "86 87 > 84 85"]},
    "hwloc/aws-p4d.24xl": {"PHB": P4D},
    "hwloc/aws-g5.48xl": {"PHB": [" ".join(G5) + " > 00:15.0"]},
    "hwloc/cts1-pascal": {"PIX": ["04 07 > mlx5_0"]},
    "hwloc/eas-tioga": {"NODE": ["c1 > hsi0", "c9 > hsi1", "d1 > hsi2", "d9 > hsi3"],
                        "PHB": ["c6 > hsi0", "ce > hsi1", "d6 > hsi2", "de > hsi3"]},
    "hwloc/24em64t-2n6c2t-pci": {"PHB": ["06 > mlx4_0"], "SYS": ["11 14 > mlx4_0"]},
    "hwloc/32em64t-2n8c2t-pci-normalio": {
        "PHB": ["83 84 84:00.1 > mlx5_0"], "SYS": ["03 > mlx5_0"]},
    "nccl/azure-ndv5-topo": {
        "PIX": [f"000{gpu} > 010{nic}" for gpu, nic in zip("12389abc", "12345678")]},
    "nccl/azure-ndv2-topo": {
        "PHB": ["0001 0002 0003 0004 > 0101"], "SYS": ["0005 0006 0007 0008 > 0101"]},
    "nccl/azure-ncv4-topo": {"PHB": ["0001 > eth0"], "SYS": ["0002 0003 0004 > eth0"]},
    "nccl/aws-p4d-24xl-topo": {"PIX": P4D},
    "nccl/aws-g5.48xl-topo hwloc/aws-g5.48xl": {"SYS": [" ".join(G5[:4]) + " > rdmap0s21"],
                                                "PHB": [" ".join(G5[4:]) + " > rdmap0s21"]},
    "nccl/rccl-topo_8p_940": {"PXB": [f"{bus} > mlx5_{nic}" for nic, bus in
                                      enumerate("0c 15 1e 69 9f af bf df".split())]},
    "nccl/rccl-topo_16p1h": {"PXB": [
        "4e 51 > mlx5_0", "56 59 > mlx5_1", "0e 11 > mlx5_2", "16 19 > mlx5_3",
        "cf d2 > mlx5_4", "d7 da > mlx5_5", "8f 92 > mlx5_7", "97 9a > mlx5_8"]},
}


@pytest.mark.parametrize("names", REAL_HOSTS)
def test_real_hosts_give_their_known_pairs(test_data, names):
    files = [f"--topology={test_data}/topologies/{name}.xml" for name in names.split()]
    reply = json.loads(sonde("alloc", "--json", "--channels", 4, *files).stdout)
    named = {nic["nic"]: nic["pci"] for nic in reply["nics"]}
    expected = {address(gpu): {(named[nic] if nic in named else address(nic), distance)
                               for nic in nics.split()}
                for distance, groups in REAL_HOSTS[names].items()
                for gpus, nics in (group.split(">") for group in groups) for gpu in gpus.split()}
    assert expected == {gpu["pci"]: {(each["pci"], each["distance"]) for each in gpu["channels"]}
                        for gpu in reply["gpus"]}


@pytest.mark.parametrize("name, complaint", [
    ("hwloc/nvidiaDGX2", "has no NIC"), ("hwloc/power8gpudistances", "has no NIC"),
    ("hwloc/16intel64-manyVFs", "has no GPU"), ("nccl/aws-g5.48xl-topo", "second --topology")])
def test_real_hosts_without_pairs_say_what_they_lack(test_data, name, complaint):
    reply = alloc(test_data / f"topologies/{name}.xml", status=1)
    assert reply["code"] == "no_devices" and complaint in reply["error"]
