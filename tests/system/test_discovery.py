# SPDX-License-Identifier: BSD-3-Clause
"""--discover, with real daemons and a real dnsmasq. tests/install has a real Slurm."""

import json
import os
import signal
import time

import pytest

from lab.daemon import free_ports
from lab.dnsmasq import Dnsmasq
from lab.programs import BUILD, run, wait_for
from lab.resolver import Resolver

NAME = "sonde.test"


def replace(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").rename(path)


def wait_members(daemons, *names):
    for daemon in daemons:
        wait_for(f"members {names} on {daemon.name}",
                 lambda: sorted(daemon.query("members")["members"]) == sorted(names))


def wait_log(daemon, words):
    wait_for(f"'{words}' from {daemon.name}", lambda: words in daemon.log())


def discovery(daemon):
    return daemon.telemetry()["discovery"]


def timescales(daemons):
    return {daemon.wait_state()["timescale_id"] for daemon in daemons}


@pytest.fixture
def hosts(network):
    made = [network.host() for _ in range(5)]
    network.switch(made)
    return made


def test_a_file_grows_and_shrinks(fleet, hosts):
    path = fleet.folder / "members"
    replace(path, "n[0-1]=10.77.0.[1-2]\n")
    a, b, c, d = (fleet.add(f"n{index}", "--discover", f"file:{path}", host=host)
                  for index, host in enumerate(hosts[:4]))
    founded = timescales([a.start(), b.start()])

    replace(path, "\ufeff# rack 1\r\nn2=10.77.0.3 slots=8\r\nn[0-1]=10.77.0.[1-2]\r\nn9=10.77.0.10")
    wait_members([a, b], "n0", "n1", "n2", "n9")
    # The file does not have n3.
    assert timescales([a, b, c.start(), d.start()]) == founded
    wait_members([a, d], "n0", "n1", "n2", "n3", "n9")
    assert a.query("health_check", node="n3")["node"] == "n3"

    c.stop()
    replace(path, "n[0-1]=10.77.0.[1-2]\n")
    wait_members([a, b, d], "n0", "n1", "n3")
    assert timescales([a, b, d]) == founded


def test_a_file_that_is_missing_empty_or_wrong_keeps_the_last_list(fleet):
    own, other = free_ports(2)
    path = fleet.folder / "members"
    daemon = fleet.add("n0", "--discover", f"file:{path}", "--control-port", own,
                       "--port", "udp:lo").start()
    wait_log(daemon, f"No such file or directory; waiting for the list of nodes from file:{path}")
    assert discovery(daemon)["listed"] is None
    good = f"n0=127.0.0.1:{own}\nn1=127.0.0.1:{other}\n"
    replace(path, good)
    wait_members([daemon], "n0", "n1")

    for spoil, cause in [(lambda: replace(path, ""), "lists no node"),
                         (lambda: replace(path, good + "n[2\n"), "line 3"),
                         (path.unlink, "No such file or directory; keeping")]:
        spoil()
        for reloads in range(daemon.log().count("reloaded"), daemon.log().count("reloaded") + 2):
            daemon.signal(signal.SIGHUP)
            wait_for("the reload", lambda: daemon.log().count("reloaded") > reloads)
            wait_log(daemon, cause)
        assert daemon.log().count(cause) == 1
        assert daemon.query("members")["members"] == ["n0", "n1"]
        assert discovery(daemon)["listed"] == 2 and discovery(daemon)["trouble"]
    replace(path, good)
    wait_for("the end of the trouble", lambda: discovery(daemon)["trouble"] is None)


def test_without_a_key_only_loopback_is_taken(fleet, network):
    host, path = network.host(), fleet.folder / "members"
    daemon = fleet.add("n0", host=host)
    daemon.arguments = ["--discover", f"file:{path}"]
    replace(path, "n0=127.0.0.1\nn1=10.77.0.2\n")
    assert daemon.start().process.wait(30) == 2 and "a key is needed" in daemon.log()

    replace(path, "n1=127.0.0.1:7771\n")
    assert "n1" in daemon.start().query("members")["members"]
    replace(path, "n1=127.0.0.1:7771\nn2=10.77.0.3\n")
    wait_log(daemon, "node n2 is not on loopback")
    assert "n2" not in daemon.query("members")["members"]
    assert host.run("ss", "-Htln").stdout.split()[3::5] == ["127.0.0.1:7770"]


def test_hosts_come_and_move_in_dns(fleet, hosts):
    def start(name, host):
        return server.serve(fleet.add(name, "--discover", f"dns:{NAME}", host=host)).start()

    with Dnsmasq(hosts[4], fleet.folder) as server:
        a, b = start("a", hosts[0]), start("b", hosts[1])
        wait_log(a, f"waiting for the list of nodes from dns:{NAME}")
        assert a.query("now")["state"] == "no_time"
        server.publish(NAME, ["10.77.0.1", "10.77.0.2", "fd00::1", "fd00::2"])
        server.start()
        founded = timescales([a, b])
        wait_members([a, b], "a", "b")

        server.publish(NAME, ["10.77.0.1", "10.77.0.2", "10.77.0.3"])
        c = start("c", hosts[2])
        assert timescales([a, b, c]) == founded
        wait_for("the next look", lambda: discovery(a)["listed"] == discovery(b)["listed"] == 3)
        wait_members([a, b, c], "a", "b", "c")

        c.kill()
        hosts[2].ip("link set eth0 down")
        server.publish(NAME, ["10.77.0.1", "10.77.0.2", "10.77.0.4"])
        moved_ns = time.monotonic_ns()
        c = start("c", hosts[3])
        assert timescales([a, b, c]) == founded
        wait_for("c at its new address", lambda: a.query("health_check", node="c")["status"] == "ok")
        wait_for("the next look", lambda: all(time.monotonic_ns() - moved_ns > discovery(each)["age_ns"]
                                              for each in (a, b)))
        wait_members([a, b, c], "a", "b", "c")

        server.stop()
        a.signal(signal.SIGHUP)
        wait_log(a, f"keeping the last list from dns:{NAME}, of 3 nodes")
        assert timescales([a, b, c]) == founded


def test_an_answer_too_long_for_a_datagram_and_one_of_ipv6_alone(fleet, network):
    host, far = network.pair()
    host.ip("addr add fd00::1/64 dev eth0 nodad")
    with Dnsmasq(far, fleet.folder) as server:
        server.publish(NAME, ["10.77.0.1", *(f"10.78.{n // 250}.{n % 250 + 1}" for n in range(999))])
        server.start()
        daemon = server.serve(fleet.add("a", "--discover", f"dns:{NAME}", host=host)).start()
        assert discovery(daemon)["listed"] == 1000
        server.publish(NAME, ["fd00::1", "fd00::2"])
        daemon.signal(signal.SIGHUP)
        wait_members([daemon], "a", "[fd00::2]:7770")
        assert "this node's address is now fd00::1" in daemon.log()


def test_a_resolver_that_hangs_holds_up_neither_the_start_nor_a_reload_nor_the_stop(fleet, network):
    host, _ = network.pair()
    with Resolver([host], silent=True) as resolver:
        daemon = resolver.serve(fleet.add("a", "--discover", f"dns:{NAME}", "--nodes", "a=10.77.0.1",
                                          host=host)).start()
        assert "gave no answer within 3 s" in discovery(daemon)["trouble"]
        wait_for("a second look", lambda: len(resolver.asked) > 1)
        daemon.signal(signal.SIGHUP)
        wait_log(daemon, "reloaded the member list: 1 nodes")
        daemon.signal(signal.SIGTERM)
        assert daemon.process.wait(10) == 0


def test_sinfo_that_is_missing_or_fails_is_no_empty_list(fleet):
    """Against a script that stands in for sinfo."""
    own, other = free_ports(2)
    sinfo = fleet.folder / "sinfo"
    daemon = fleet.add("n0", "--discover", "slurm:gpus", "--nodes", f"n0=127.0.0.1:{own}",
                       "--control-port", other)
    daemon.prefix = ["env", f"PATH={fleet.folder}", "SINFO_PARTITION=other"]
    assert "cannot run sinfo" in discovery(daemon.start())["trouble"]

    def answer(script):
        sinfo.with_suffix(".new").write_text(f"#!/bin/sh\n{script}\n")
        sinfo.with_suffix(".new").chmod(0o755)
        sinfo.with_suffix(".new").rename(sinfo)
        daemon.signal(signal.SIGHUP)

    answer('case "$SINFO_PARTITION $*" in " "*--partition=gpus) echo n1 127.0.0.1 idle;; esac')
    wait_members([daemon], "n0", "n1")
    answer("echo n2 127.0.0.2 idle; echo Unable to contact slurm controller >&2; exit 1")
    wait_log(daemon, "sinfo failed with status 1: Unable to contact slurm controller; keeping")
    wait_members([daemon], "n0", "n1")


def test_sighup_names_the_settings_that_need_a_restart(fleet):
    config = fleet.folder / "config.json"
    settings = {"nodes": f"n0=127.0.0.1:{free_ports(1)[0]}", "holdover": "10s", "paths": 4}
    config.write_text(json.dumps(settings))
    daemon = fleet.add("n0", "--config", config).start()
    daemon.connect().close()
    config.write_text(json.dumps({**settings, "holdover": "10000ms", "graph": "ring"}))
    daemon.signal(signal.SIGHUP)
    wait_log(daemon, "reloaded")
    assert "restart" not in daemon.log()
    config.write_text(json.dumps({"nodes": settings["nodes"], "holdover": "10s", "discover": "slurm"}))
    daemon.signal(signal.SIGHUP)
    wait_log(daemon, "need a restart: paths, discover\n")


def test_check_config_checks_the_option_and_a_file(fleet):
    def check(source, status):
        return run(BUILD / "sonded", "--check-config", "--name", "a", "--key-file", fleet.key,
                   "--discover", source, status=status, env={"PATH": "", "SLURM_JOB_NODELIST": "b"})

    path = fleet.folder / "members"
    settings = json.loads(check("slurm:gpus", 0).stdout)
    assert settings["discover"] == "slurm:gpus" and "nodes" not in settings
    assert "dns:NAME, file:PATH" in check(path, 2).stderr
    assert "No such file" in check(f"file:{path}", 0).stderr
    os.mkfifo(path)
    assert "no plain file" in check(f"file:{path}", 0).stderr
    replace(path, "a.example.org\n10.0.0.2 b\n")
    assert f"{path}, line 2" in check(f"file:{path}", 2).stderr
    replace(path, "a.example.org\n")
    assert json.loads(check(f"file:{path}", 0).stdout)["name"] == "a.example.org"
