# SPDX-License-Identifier: BSD-3-Clause
"""Five hosts of eight rails with default settings, three bad ports, and everyone who should hear of them."""

import contextlib
import json
import re
import subprocess
import time
from pathlib import Path

from lab.background import repeating
from lab.diagnosis import network_faults
from lab.fabrics import Rails
from lab.programs import ROOT, run, wait_for
from lab.scheduling import A3_HOST, channels_by_nic
from lab.slurm_controller import SlurmController
from lab.unpack import unpack

MONITORING = ROOT / "config/monitoring"
PROMETHEUS, EXPORTER = "127.0.0.1:9090", "127.0.0.1:9100"
SERIES_MAX = 70


def program(name):
    if name == "prometheus-node-exporter":
        return unpack("node_exporter", [name], only=name) / "usr/bin" / name
    return unpack("prometheus", ["prometheus"], only="prometheus") / "usr/bin" / name


def test_the_rules_pass_their_own_tests():
    run(program("promtool"), "check", "rules", "--lint-fatal", MONITORING / "alerts.yml")
    tests = Path(__file__).with_name("alerts_test.yml")
    run(program("promtool"), "test", "rules", tests)
    assert (set(re.findall(r"alert: (\w+)", (MONITORING / "alerts.yml").read_text()))
            == set(re.findall(r"alertname: (\w+)", tests.read_text())))


@contextlib.contextmanager
def running(host, *command):
    process = subprocess.Popen([*host.prefix, *command], stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def prometheus(host, folder):
    """It scrapes the text files in the folder. Gives a function from a query to its series' labels."""
    (folder / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": [str(MONITORING / "alerts.yml")],
        "scrape_configs": [{"job_name": "gpu", "static_configs": [{"targets": [EXPORTER]}]}]}))

    def ask(query):
        answer = run(*host.prefix, program("promtool"), "query", "instant", "-o", "json",
                     f"http://{PROMETHEUS}", query, env={"PATH": "/usr/sbin:/usr/bin"})
        return [series["metric"] for series in json.loads(answer.stdout)]

    with running(host, program("prometheus-node-exporter"), f"--web.listen-address={EXPORTER}",
                 "--collector.disable-defaults", "--collector.textfile",
                 f"--collector.textfile.directory={folder}"), \
         running(host, program("prometheus"), f"--web.listen-address={PROMETHEUS}",
                 f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"):
        yield ask


def out_for_a_second_in_twenty(rails):
    """n1 loses the link of eth1. The switch drops all of n2's eth2, whose link stays up."""
    def flap(wait):
        rails.switches[1].ip("link set p1 down")
        rails.blackhole(2, 2)
        time.sleep(1)
        rails.switches[1].ip("link set p1 up")
        rails.droppers[2].mend()
        wait(19)

    return repeating(flap)


def dashboard_queries():
    board = json.loads((MONITORING / "dashboard.json").read_text())
    queries = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
    for variable in board["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            queries.append(f'count by ({label}) ({series}) and on ({label}) {{{label}=~".+"}}')
    return [query.replace("$job", "gpu").replace("$node", ".*") for query in queries]


def test_flapping_and_dead_ports_reach_jobs_slurm_and_prometheus(network, fleet, tmp_path):
    def ports(daemon):
        return {port["port"][4:]: port for port in daemon.telemetry()["ports"]}

    def firing():
        return {(alert["alertname"], alert.get("place")) for alert in ask('ALERTS{alertstate="firing"}')}

    def rails_for_a_job(daemon):
        return set(channels_by_nic(daemon.query("allocate", dry_run=True)))

    rails, watcher = Rails(network, 5, 8), network.host()
    daemons = fleet.on_hosts(rails.hosts, *rails.ports, "--topology", A3_HOST, start=False)
    with prometheus(watcher, tmp_path) as ask, SlurmController(watcher, tmp_path / "slurm", 5) as slurm:
        for daemon in daemons:
            daemon.arguments += ["--metrics-file", tmp_path / f"sonde-{daemon.name}.prom"]
            daemon.start()
        wait_for("health", lambda: all(port["health"] == "healthy" for daemon in daemons
                                       for port in ports(daemon).values()), interval=0.5)
        wait_for("some seconds of probes", lambda: all(daemon.records("edge") for daemon in daemons))
        assert "eth1" in rails_for_a_job(daemons[1])

        rails.blackhole(3, 3)
        with out_for_a_second_in_twenty(rails):
            for daemon, name in ((daemons[1], "eth1"), (daemons[2], "eth2")):
                wait_for("a hold", lambda: ports(daemon)[name]["flapping"], 90, interval=0.5)
                assert ports(daemon)[name]["flaps"] == 3

            # Between two drops, when both ports work.
            wait_for("a good spell", lambda: all(
                "flapping: " in ports(daemons[number])[f"eth{number}"]["health_reason"] for number in (1, 2)))
            assert "eth1" not in rails_for_a_job(daemons[1]) and "eth2" not in rails_for_a_job(daemons[2])
            wait_for("the diagnosis", lambda: {
                (fault["kind"], fault["node"], fault["port"], fault["certain"])
                for fault in network_faults(daemons[0].query("diagnose")["faults"])
            } == {("flapping", "n1", "udp:eth1", True), ("flapping", "n2", "udp:eth2", True),
                  ("dead", "n3", "udp:eth3", True)}, interval=1)
            for daemon in daemons[:2]:
                slurm.check([daemon.name], SONDE_DIR=str(daemon.dir))
            (node, reason), = slurm.drained().items()
            assert node == "n1" and reason.startswith("sonde: flapping: n1 udp:eth1")

            wait_for("the alerts", lambda: firing() == {
                ("SondeFlapping", "n1 udp:eth1"), ("SondeFlapping", "n2 udp:eth2"),
                ("SondeFabricFault", "n3 udp:eth3")}, 90, interval=2)
            for query in dashboard_queries():
                wait_for(f"data for {query}", lambda: ask(query), interval=2)
            assert ask('node_textfile_mtime_seconds{file=~"(.*/)?sonde[^/]*\\\\.prom"}')
            assert ask("node_textfile_scrape_error == 0")

        assert {(daemon.name, name) for daemon in daemons for name, port in ports(daemon).items()
                if port["flaps"]} == {("n1", "eth1"), ("n2", "eth2")}
        for daemon in daemons:
            text = (tmp_path / f"sonde-{daemon.name}.prom").read_text()
            series = re.findall(r"^sonde_(?!fault\{)", text, re.M)
            print(daemon.name, len(series), "series")
            assert text.count("\nsonde_port_health{") == 8 and len(series) <= SERIES_MAX
            run(program("promtool"), "check", "metrics", input=text)

        daemons[1].sonde("clear")
        wait_for("the alert's end", lambda: ("SondeFlapping", "n1 udp:eth1") not in firing(), interval=2)
