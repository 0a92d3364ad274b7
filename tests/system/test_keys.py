# SPDX-License-Identifier: BSD-3-Clause
"""The cluster's key is changed host by host, with no gap in time or probing."""

import csv
import json
import os
import shutil
import signal

import pytest

from lab.daemon import free_ports
from lab.libsonde import reading
from lab.programs import BUILD, run, sonde, wait_for


def make_key(path):
    """Returns its fingerprint."""
    return sonde("keygen", path).stderr.split("fingerprint ")[1][:8]


def config_of(daemon):
    return daemon.dir.with_suffix(".json")


def name_keys(daemon, key_file):
    config_of(daemon).write_text(json.dumps({"key_file": key_file}, default=str))


def start(daemon, key_file):
    """With the key files named in a config file of its own."""
    assert daemon.arguments[0] == "--key-file"
    daemon.arguments[:2] = ["--config", config_of(daemon)]
    name_keys(daemon, key_file)
    daemon.start().connect().close()
    return daemon


def held(daemon):
    keys = daemon.telemetry()["keys"]
    return [keys[place] for place in ("first", "second") if keys[place]]


def reload(daemon):
    """Returns what the log then says of the keys."""
    def verdicts():
        return [line for line in daemon.log().splitlines()
                if "the keys are" in line or "the old keys" in line]

    before = len(verdicts())
    daemon.signal(signal.SIGHUP)
    return wait_for("a verdict on the keys", lambda: verdicts()[before:], interval=0.01)[0]


def answers(daemon, node):
    return daemon.query("health_check", node=node)["status"] == "ok"


def sessions(daemon):
    """When each session that it probed sent its first and last probe, by the raw clock."""
    lines = daemon.dir.with_suffix(".csv").read_text().splitlines()
    sent = {}
    for row in csv.DictReader(line for line in lines if line[0] != "#"):
        if row["src"] == daemon.name and row["tx_ns"]:
            sent.setdefault(row["edge_session"], []).append(int(row["tx_ns"]))
    return [(daemon.clock.raw_ns(min(each)), daemon.clock.raw_ns(max(each))) for each in sent.values()]


def test_a_rotation_costs_no_time_and_no_session_and_shuts_the_old_key_out(fleet):
    old, new = fleet.folder / "old", fleet.folder / "new"
    prints = {old: make_key(old), new: make_key(new)}
    daemons = fleet.on_loopback(4, "--window", "250ms", "--cadence", "10ms", start=False)
    for daemon in daemons:
        daemon.arguments += ["--record", daemon.dir.with_suffix(".csv")]
        start(daemon, old)
    first, *_, last = daemons
    for daemon in daemons:
        daemon.wait_state()
    timescale = last.records("timescale")[-1]
    wait_for("all edges", lambda: all([edge["status"] for edge in daemon.telemetry()["edges"]] == ["ok"] * 3
                                      for daemon in daemons))

    def wait_new_solutions():
        for daemon, count in [(each, len(each.records("clock"))) for each in daemons]:
            daemon.wait_records("clock", count + 1)

    with reading(first) as readings, reading(last) as more_readings:
        for step in ([old, new], [new, old], [new]):
            for daemon in fleet.random.sample(daemons, len(daemons)):
                name_keys(daemon, step)
                assert "the keys are now" in reload(daemon)
                assert held(daemon) == [prints[key] for key in step]
                assert all(answers(daemon, other.name) and answers(other, daemon.name)
                           for other in daemons)
            wait_new_solutions()
        # Longer than a lease, so that a break in control traffic would show.
        until_ns = last.query("now")["cluster_ns"] + 3 * 10**9
        wait_for("time to pass", lambda: last.query("now")["cluster_ns"] > until_ns)
    assert len(readings) > 100 and len(more_readings) > 100
    for each in readings + more_readings:
        assert (each.state, each.timescale_id) == ("in_sync", timescale["timescale_id"])
        assert each.earliest_ns <= fleet.cluster_ns(timescale, each.after_ns)
        assert each.latest_ns >= fleet.cluster_ns(timescale, each.before_ns)
    for daemon in daemons:
        telemetry = daemon.telemetry()
        assert (telemetry["control"]["wrong_key"], telemetry["complaints"]) == (0, {})

    name_keys(last, old)
    reload(last)
    for daemon, other, key in ((last, first, old), (first, last, new)):
        cause = f"node {other.name} refuses our key ({prints[key]})"
        wait_for(cause, lambda: not answers(daemon, other.name) and cause in daemon.log())
    assert f"key {prints[old]}" in last.sonde("status", status=None).stdout

    for daemon in daemons:
        daemon.stop()
    began_ns, ended_ns = readings[0].before_ns, readings[-1].after_ns
    spans = [(start_ns, end_ns) for daemon in daemons for start_ns, end_ns in sessions(daemon)
             if start_ns < ended_ns and end_ns > began_ns]
    # One for each pair, and each outlasted the rotation. There are more before and after it, since
    # an edge of a mesh may turn round when a member joins or leaves.
    assert len(spans) == 6 and all(start_ns < began_ns and end_ns > ended_ns for start_ns, end_ns in spans)


def test_keys_that_cannot_be_read_leave_the_old_ones_with_a_remedy(fleet):
    old, new, clients = (fleet.folder / name for name in ("old", "new", "clients"))
    old_print, new_print, _ = map(make_key, (old, new, clients))
    a, b = fleet.on_loopback(2, start=False)
    a.arguments += ["--zmq", f"127.0.0.1:{free_ports(1)[0]}", "--zmq-key-file", clients,
                    "--metrics-file", a.dir / "sonde.prom", "--metrics-interval", "100ms"]
    start(a, old), start(b, old)
    damaged, exposed = (shutil.copy(new, fleet.folder / name) for name in ("damaged", "exposed"))
    damaged.write_text(new.read_text()[:50])
    exposed.chmod(0o644)
    for key_file, remedy in [
            ([new, fleet.folder / "missing"], "`sonde keygen` makes one"),
            ([new, damaged], "copy it again"),
            (exposed, "chmod"),
            ([new, clients], "a client could pose as a node"),
            ([new, old, old], "give one, or two"),
            ([], "give one, or two"),
            ([new, 7], "a file's name"),
            (None, "needs a restart")]:
        name_keys(a, key_file)
        verdict = reload(a)
        assert remedy in verdict and f"keeping the old keys ({old_print})" in verdict
        assert held(a) == [old_print] and remedy in a.telemetry()["keys"]["error"]
    assert "needs a restart" in a.sonde("status", status=None).stdout
    assert new.read_text().split()[1][:16] not in a.log()
    wait_for("an answer", lambda: answers(a, "n1") and answers(b, "n0"))

    os.mkfifo(fleet.folder / "hangs", 0o600)
    name_keys(a, fleet.folder / "hangs")
    assert "reading the keys hangs" in reload(a)
    name_keys(a, [old, new])
    reload(a)
    assert a.telemetry()["keys"] == {"first": old_print, "second": new_print, "error": None}
    wait_for("the metric", lambda: f'sonde_second_key{{node="n0",fingerprint="{new_print}"}} 1'
             in (a.dir / "sonde.prom").read_text())
    a.stop()


def test_two_flags_may_name_the_links_of_a_kubernetes_secret(fleet):
    old, new, secret = (fleet.folder / name for name in ("old", "new", "secret"))
    prints = {old: make_key(old), new: make_key(new)}

    def publish(version, *keys):
        (secret / version).mkdir(parents=True)
        for name, key in zip(("first", "second"), keys):
            shutil.copy(key, secret / version / name)
        (secret / "..data_tmp").symlink_to(version)
        (secret / "..data_tmp").rename(secret / "..data")

    publish("..1", old, old)
    daemon, = fleet.on_loopback(1, start=False)
    del daemon.arguments[:2]
    for name in ("first", "second"):
        (secret / name).symlink_to(f"..data/{name}")
        daemon.arguments += ["--key-file", secret / name]
    assert held(daemon.start()) == [prints[old]]
    assert f"the keys are still {prints[old]}" in reload(daemon)
    publish("..2", new, old)
    reload(daemon)
    assert held(daemon) == [prints[new], prints[old]]


def test_the_settings_show_one_key_file_as_a_text_and_two_as_a_list(fleet):
    for files, shown in ((1, str(fleet.key)), (2, [str(fleet.key)] * 2)):
        done = run(BUILD / "sonded", "--check-config", "--name", "a", "--nodes", "a=127.0.0.1",
                   *["--key-file", fleet.key] * files)
        assert json.loads(done.stdout)["key_file"] == shown


def test_credentials_that_systemd_copied_are_said_to_need_a_restart(fleet):
    daemon, = fleet.on_loopback(1, start=False)
    daemon.prefix = ["env", f"CREDENTIALS_DIRECTORY={fleet.folder}"]
    daemon.start().connect().close()
    assert "restart to change them" in reload(daemon)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_a_daemon_that_has_left_root_says_how_to_let_it_read_a_key(fleet):
    old, new = fleet.folder / "old", fleet.folder / "new"
    prints = [make_key(old), make_key(new)]
    daemon, = fleet.on_loopback(1, "--user", "nobody", start=False)
    start(daemon, old)
    name_keys(daemon, [old, new])
    assert "chown root:65534 and chmod 640" in reload(daemon)
    assert held(daemon) == prints[:1]
    for key in (old, new):
        os.chown(key, 0, 65534)
        key.chmod(0o640)
    reload(daemon)
    assert held(daemon) == prints
