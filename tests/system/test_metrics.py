# SPDX-License-Identifier: BSD-3-Clause
"""The daemon's figures, as a real node_exporter and DPDK's own telemetry client see them."""

import json
import os
import re
import shutil
import subprocess
import urllib.request

import pytest

from lab.daemon import free_ports, true_offset_ns
from lab.programs import run, wait_for
from lab.unpack import unpack

QUICKLY = ["--window", "250ms", "--cadence", "2ms", "--poll", "sleep", "--metrics-interval", "200ms"]
AWKWARD = 'a"b\\c'


@pytest.fixture
def exporter(tmp_path):
    """Serves the text files in tmp_path. Gives a function that returns [(name, labels, value)]."""
    root = unpack("node_exporter", ["prometheus-node-exporter"], only="prometheus-node-exporter")
    address = f"127.0.0.1:{free_ports(1)[0]}"
    process = subprocess.Popen(
        [root / "usr/bin/prometheus-node-exporter", f"--web.listen-address={address}",
         "--collector.disable-defaults", "--collector.textfile",
         f"--collector.textfile.directory={tmp_path}"], stderr=subprocess.DEVNULL)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def scrape():
        try:
            text = direct.open(f"http://{address}/metrics", timeout=30).read().decode()
        except urllib.error.URLError:
            return []
        assert "\nnode_textfile_scrape_error 0\n" in text
        assert "\npromhttp_metric_handler_errors_total{cause=\"gathering\"} 0\n" in text
        return [(name, {key: json.loads(quoted) for key, quoted
                        in re.findall(r'(\w+)=("(?:\\.|[^"])*")', labels)}, float(value))
                for name, labels, value in re.findall(r"^sonde_(\w+)\{(.*)\} (\S+)$", text, re.M)]

    wait_for("node_exporter", lambda: run("ss", "-Hltn", "src", address).stdout)
    yield scrape
    process.terminate()
    process.wait()


def value_of(samples, name, **labels):
    found = [value for sample, has, value in samples
             if sample == name and labels.items() <= has.items()]
    assert len(found) <= 1
    return found[0] if found else None


def test_node_exporter_serves_the_metrics(fleet, exporter, tmp_path):
    counter = tmp_path / "bytes"
    counter.write_text("0\n")
    a, b = fleet.on_loopback(2, *QUICKLY, "--resource", f"{AWKWARD}={counter},1", start=False)
    for daemon in (a, b):
        daemon.arguments += ["--metrics-file", tmp_path / f"{daemon.name}.prom", "--metrics-set", "full"]
        daemon.start()

    def complete():
        with counter.open("r+") as file:
            file.write(f"{int(counter.read_text()) + 1000}\n")
        samples = exporter()
        return (value_of(samples, "time_state", node="n1", state="in_sync")
                and value_of(samples, "edge_events_total", counter="completed")
                and value_of(samples, "edge_offset_seconds")
                and value_of(samples, "resource_utilization_ratio", node="n0",
                             resource=AWKWARD) is not None and samples)

    first = wait_for("all metrics", complete)
    offset_s = float(true_offset_ns(a, b, a.query("now")["local_ns"])) / 1e9
    assert value_of(first, "edge_offset_seconds", peer="n1") == pytest.approx(offset_s, abs=0.01)
    assert 0 < value_of(first, "edge_rtt_min_seconds") < 0.1
    port = a.telemetry()["ports"][0]
    for name, label, counts in (("port_events_total", "counter", port["counters"]),
                                ("port_drops_total", "reason", port["drops"])):
        for key, count in counts.items():
            assert value_of(first, name, node="n0", **{label: key}) <= count
    sent = value_of(first, "edge_events_total", counter="sent")
    wait_for("a rise", lambda: value_of(exporter(), "edge_events_total", counter="sent") > sent)
    assert AWKWARD in wait_for("a load record", lambda: complete() and a.records("load"))[0][
        "utilization"]
    a.stop()
    b.stop()
    assert exporter() == [] and list(tmp_path.iterdir()) == [counter]


def test_an_edge_that_has_ended_leaves_the_metrics(fleet, tmp_path):
    path = tmp_path / "sonde.prom"
    prober, reflector = fleet.on_loopback(2, "--window", "250ms", "--cadence", "10ms", start=False)
    prober.arguments += ["--metrics-file", path, "--metrics-set", "full", "--metrics-interval", "250ms"]
    prober.start()
    reflector.start()
    wait_for("its counts", lambda: path.exists() and "sonde_edge_events_total{" in path.read_text())
    reflector.stop()
    wait_for("their end", lambda: "sonde_edge_events_total{" not in path.read_text())


def test_a_folder_that_goes_away_is_named_once(fleet, tmp_path):
    folder = tmp_path / "metrics"
    folder.mkdir()
    (daemon,) = fleet.on_loopback(1, *QUICKLY, "--metrics-file", folder / "sonde.prom")
    wait_for("the file", (folder / "sonde.prom").exists)
    folder.rename(tmp_path / "gone")
    wait_for("a warning", lambda: "metrics stand still" in daemon.log())
    folder.mkdir()
    wait_for("the file", lambda: "written again" in daemon.log())
    assert daemon.log().count("metrics stand still") == 1


@pytest.mark.parametrize("name, cause", [("sonde.txt", ".prom"), ("no/sonde.prom", "No such file")])
def test_a_wrong_path_is_refused(fleet, tmp_path, name, cause):
    (daemon,) = fleet.on_loopback(1, "--metrics-file", tmp_path / name)
    assert daemon.process.wait(30) == 2 and cause in daemon.log()


@pytest.mark.skipif(not shutil.which("dpdk-telemetry.py"), reason="Debian 13 has it in the package dpdk")
def test_dpdk_telemetry_has_the_counters_and_leaves_nothing(fleet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    a, b = fleet.on_memif(*QUICKLY, start=False)
    a.arguments += ["--eal-args=--telemetry"]
    a.prefix = ["env", f"RUNTIME_DIRECTORY={folder}"]
    a.start()
    b.start()

    def ask(command):
        done = run("dpdk-telemetry.py", "-f", "sonde", input=command + "\n",
                   env={**os.environ, "RUNTIME_DIRECTORY": str(folder)})
        return json.loads(done.stdout)[command.split(",")[0]]

    a.wait_records("edge", status="ok")
    (edge,) = wait_for("an edge", lambda: ask("/sonde/edge"))
    wait_for("exchanges", lambda: ask(f"/sonde/edge,{edge}")["completed"])
    (name,) = ask("/sonde/port")
    counters, port = ask(f"/sonde/port,{name}"), a.telemetry()["ports"][0]
    assert name == port["port"] and counters.keys() == {*port["counters"], *port["drops"], "reopenings"}
    assert 0 < counters["rx_packets"] <= port["counters"]["rx_packets"]
    assert ask("/sonde/node,journal")["written"] > 0
    assert ask("/sonde/port,nonesuch") is None
    a.stop()
    assert list(folder.iterdir()) == []
