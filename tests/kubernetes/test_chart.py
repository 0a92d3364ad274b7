# SPDX-License-Identifier: BSD-3-Clause
"""The image and the chart, from the install to a fault. The tests share one cluster."""

import itertools
import json
import re
import shutil
from datetime import datetime, timedelta, timezone

import pytest

from cluster import DOMAIN, FEATURES, read_features
from control_plane import CHART, PREPARED
from lab.libsonde import PRINT_READINGS, Reading
from lab.programs import ROOT, run, sonde

PODS = "/api/v1/namespaces/sonde/pods"
MANUAL = (ROOT / "docs/kubernetes.md").read_text()
ON_THE_FABRIC = {"config": {"port": "udp:eth1"}}
TIMED = "in_sync", "holdover"


def from_manual(word):
    """The manual's YAML block that has this word."""
    block, = (block for block in re.findall(r"```yaml\n(.*?)```", MANUAL, re.S) if word in block)
    return block


def as_json(cluster, pod_spec, name):
    """A pod with this spec in YAML, as kubectl reads it."""
    indented = "".join(f"  {line}\n" for line in pod_spec.splitlines())
    text = f"apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}\nspec:\n{indented}"
    pod = json.loads(cluster.api.kubectl("create", "--dry-run=client", "--validate=false", "-ojson", "-f-",
                                         input=text).stdout)
    pod["metadata"]["namespace"] = "sonde"
    pod["spec"].update(automountServiceAccountToken=False, terminationGracePeriodSeconds=1)
    return pod


def install(cluster, **values):
    """Installs or upgrades, and waits until the DaemonSet's controller has finished."""
    def rolled_out():
        daemons, = cluster.api.list("daemonsets", "apis/apps/v1")
        status = daemons["status"]
        return status.get("observedGeneration") == daemons["metadata"]["generation"] and (
            status.get("updatedNumberScheduled") == status.get("numberAvailable") == len(cluster.hosts))

    cluster.api.helm("upgrade", "--install", "-n", "sonde", "sonde", CHART, "-f", "-",
                     input=json.dumps({"clusterDomain": DOMAIN, **values}))
    cluster.wait("rollout", rolled_out, timeout=300)


def ask(cluster, node, *words):
    return json.loads(cluster.containers[node, "sonded"].exec("sonde", *words, "--json").stdout)


def privileges(cluster, node):
    status = cluster.containers[node, "sonded"].exec("cat", "/proc/1/status").stdout
    fields = dict(line.split(":", 1) for line in status.splitlines())
    return int(fields["Uid"].split()[1]), int(fields["CapPrm"], 16), int(fields["Seccomp"])


def labels(cluster, node):
    return cluster.api.call("GET", f"/api/v1/nodes/{node}")["metadata"]["labels"]


@pytest.fixture(scope="module", autouse=True)
def secret(cluster):
    for name in ("key", "new"):
        sonde("keygen", cluster.folder / name)
    cluster.api.kubectl("create", "namespace", "sonde")
    cluster.api.kubectl("-n", "sonde", "create", "secret", "generic", "sonde-key", "--from-file=key",
                        "--from-file=new", cwd=cluster.folder)


@pytest.fixture
def on_the_fabric(cluster):
    """A daemon on the new ports would find no peer, so all change at once."""
    def is_labelled(node):
        found = labels(cluster, node)
        return found.get("sonde/health") == "healthy" and "sonde/spine" in found

    install(cluster, **ON_THE_FABRIC, maxUnavailable="100%")
    cluster.wait("labels", lambda: all(map(is_labelled, cluster.hosts)))


def test_the_image_is_small():
    megabytes = int(run("du", "-sm", PREPARED / "sonde").stdout.split()[0])
    print(f"the image holds {megabytes} MiB")
    assert megabytes < 40


def test_by_default_daemons_find_each_other_and_hold_no_privilege(cluster):
    install(cluster)
    cluster.wait("one healthy fleet", lambda: all(
        {host["node"]: host["health"] for host in ask(cluster, node, "fleet")["hosts"]}
        == dict.fromkeys(cluster.hosts, "healthy") for node in cluster.hosts))
    cluster.wait("one timescale", lambda: 1 == len(
        {ask(cluster, node, "wait")["timescale_id"] for node in cluster.hosts}))
    assert privileges(cluster, "gpu0") == (65532, 0, 2)


@pytest.mark.parametrize("values", [
    {"privileged": True, "featuresDir": "", "image": {"tag": 7}},
    {"resources": {"limits": {"rdma/hca": 1}}, "nodeSelector": {"gpu": "true"}, "capabilities": ["IPC_LOCK"]},
])
def test_the_api_server_accepts_other_values(cluster, values):
    rendered = cluster.api.helm("template", "other", CHART, "-f", "-", input=json.dumps(values)).stdout
    cluster.api.kubectl("create", "--dry-run=server", "--validate=strict", "-f-", input=rendered)


@pytest.mark.parametrize("setting, word", [("confg.port=x", "confg"), ("config.name=a", "sets this itself"),
                                           ("stateDir=/var/lib", "stateDir"),
                                           ("featuresDir=/etc/kubernetes", "featuresDir"),
                                           ("maxUnavailable=0", "maxUnavailable")])
def test_wrong_values_are_refused(cluster, setting, word):
    assert word in cluster.api.helm("template", CHART, "--set", setting, status=1).stderr


def start_readers(cluster):
    """On each node a pod without privileges, with the manual's mount and the image's libsonde."""
    for node in cluster.hosts:
        (cluster.disk(node) / "tools").mkdir(exist_ok=True)
        shutil.copy(PRINT_READINGS, cluster.disk(node) / "tools")
        pod = as_json(cluster, from_manual("readOnly: true"), f"reader-{node}")
        pod["spec"].update(nodeName=node, securityContext={"runAsUser": 1000, "runAsGroup": 1000})
        pod["spec"]["volumes"].append({"name": "tools", "hostPath": {"path": "/tools"}})
        container, = pod["spec"]["containers"]
        container.update(name="reader", image="sonde",
                         command=["/tools/print_readings", "/run/sonde", "100000", "10000"])
        container["volumeMounts"].append({"name": "tools", "mountPath": "/tools"})
        cluster.api.call("POST", PODS, pod)
    cluster.wait("readers", lambda: all(
        (node, "reader") in cluster.containers and readings(cluster, node) for node in cluster.hosts))


def readings(cluster, node):
    lines = cluster.containers[node, "reader"].log.read_text().split("\n")
    return [Reading.parse(line) for line in lines[:-1]]


@pytest.mark.parametrize("pull_s", [0, 8])
def test_in_a_rolling_update_only_the_restarting_host_is_without_time(cluster, on_the_fabric, pull_s):
    """A reference that is away for long is replaced, and one that is back at once is not."""
    start_readers(cluster)
    cluster.pull_s = pull_s
    cluster.lives.clear()
    histories = {node: len(history) for node, history in cluster.label_history.items()}
    # The first step of a change of key. Every host restarts, and so the reference does.
    install(cluster, **ON_THE_FABRIC, keys=["key", "new"])
    cluster.pull_s = 0
    taken = {node: readings(cluster, node) for node in cluster.hosts}
    stops = sorted((told_ns, node, status) for node, _, told_ns, status in cluster.lives)
    assert sorted((node, status) for _, node, status in stops) == [(node, 0) for node in cluster.hosts]

    for (told_ns, node, _), (next_ns, _, _) in zip(stops, [*stops[1:], (float("inf"), None, None)]):
        print(f"{node}, stopped at {(told_ns - stops[0][0]) / 1e9:.2f} s:")
        for kind, group in itertools.groupby(taken[node], lambda each: (each.state, each.timescale_id)):
            first, *_, last = 2 * list(group)
            print(f"  {(first.before_ns - stops[0][0]) / 1e9:6.2f} s", *kind,
                  f"for {(last.before_ns - first.before_ns) / 1e9:.2f} s")
        without = [each.before_ns for each in taken[node] if each.state not in TIMED]
        assert without and all(told_ns < before_ns < next_ns for before_ns in without), node
        assert taken[node][0].before_ns < stops[0][0] < stops[-1][0] < taken[node][-1].before_ns
        assert taken[node][-1].state == "in_sync"

    # The hosts share one raw clock, so no reading may lie wholly before one that was taken earlier.
    floors = {}
    for each in sorted(each for node in taken for each in taken[node] if each.state in TIMED):
        after_ns, earliest_ns = floors.get(each.timescale_id, (0, 0))
        assert each.before_ns < after_ns or each.latest_ns >= earliest_ns
        floors[each.timescale_id] = each.after_ns, each.earliest_ns

    # A new reference continues the time without a step.
    for node in taken:
        timed = [each for each in taken[node] if each.state in TIMED]
        assert all(abs(b.cluster_ns - a.cluster_ns - (b.before_ns - a.before_ns)) < 10**6
                   for a, b in zip(timed, timed[1:]))

    for node, history in cluster.label_history.items():
        assert history[histories[node]:] == [], node
        cluster.api.call("DELETE", f"{PODS}/reader-{node}")
        del cluster.containers[node, "reader"]
    cluster.wait("the readers' end", lambda: len(cluster.api.list("pods")) == len(cluster.hosts))


def test_the_tier_labels_are_those_of_the_map_and_expire(cluster, on_the_fabric):
    def agree():
        lines = cluster.containers["gpu3", "sonded"].exec("sonde", "map", "--format", "labels").stdout
        return len(lines.splitlines()) == 4 and all(
            dict(word.split("=") for word in words).items() <= labels(cluster, node).items()
            for node, *words in map(str.split, lines.splitlines()))

    cluster.wait("the map's labels", agree)
    leaves = [labels(cluster, node)["sonde/leaf"] for node in cluster.hosts]
    assert leaves[0] == leaves[1] != leaves[2] == leaves[3]
    folder, now = cluster.disk("gpu0") / FEATURES, datetime.now(timezone.utc)
    print((folder / "sonde").read_text())
    assert set(read_features(folder, now + timedelta(minutes=3))) == {"sonde/leaf", "sonde/spine"}
    assert read_features(folder, now + timedelta(minutes=61)) == {}


def start_problem_detector(cluster, node):
    """The manual's additions to its pod, on plain Debian. Returns a way to run the shipped rule."""
    pod = as_json(cluster, from_manual("initContainers"), "detector")
    pod["spec"]["nodeName"] = node
    pod["spec"]["initContainers"][0]["image"] = "sonde"
    pod["spec"]["containers"][0].update(name="detector", image="base", command=["/bin/sleep", "600"], args=[])
    cluster.api.call("POST", PODS, pod)
    cluster.wait("detector", lambda: (node, "detector") in cluster.containers and cluster.containers[
        node, "detector"].exec("/bin/true", status=None).returncode == 0)
    container = cluster.containers[node, "detector"]
    config = container.exec("/bin/cat", "/sonde/usr/share/sonde/node-problem-detector.json").stdout
    rule, = json.loads(config)["rules"]
    return lambda *args: container.exec(rule["path"], *(args or rule["args"]), status=None)


def test_the_scheduler_keeps_a_pod_off_a_node_with_a_real_fault(cluster, fabric, on_the_fabric):
    def placed(name):
        return cluster.api.call("GET", f"{PODS}/{name}")["spec"].get("nodeName")

    def is_refused():
        conditions = cluster.api.call("GET", f"{PODS}/on-gpu2")["status"].get("conditions", [])
        return any("node affinity" in condition.get("message", "") for condition in conditions)

    plugin = start_problem_detector(cluster, "gpu2")
    assert (plugin().returncode, plugin().stdout) == (0, "1 of 1 ports healthy\n")
    fabric.droppers[fabric.leaves[1]].drop('iifname "h2"', 'oifname "h2"')
    cluster.wait("the label", lambda: labels(cluster, "gpu2")["sonde/health"] == "down")
    verdict = plugin("--lasting", "1ms")
    print(verdict.stdout, cluster.api.kubectl("get", "nodes", "-Lsonde/health,sonde/leaf,sonde/spine").stdout)
    assert verdict.returncode == 1 and verdict.stdout.startswith("udp:eth1 down")
    assert plugin().returncode == 2

    for node in cluster.hosts:
        pod = as_json(cluster, from_manual("nodeAffinity"), f"on-{node}")
        pod["spec"].update(nodeSelector={"kubernetes.io/hostname": node},
                           containers=[{"name": "job", "image": "sonde", "command": ["sleep", "600"]}])
        cluster.api.call("POST", PODS, pod)
    cluster.wait("the others' pods", lambda: all(placed(f"on-gpu{n}") for n in (0, 1, 3)))
    cluster.wait("a refusal", is_refused)
    assert not placed("on-gpu2")
    fabric.mend()
    assert cluster.wait("the pod's turn", lambda: placed("on-gpu2")) == "gpu2"


def test_with_capabilities_the_daemon_keeps_them_and_leaves_root(cluster):
    install(cluster, **ON_THE_FABRIC, maxUnavailable="100%", capabilities=["NET_RAW", "NET_ADMIN"])
    assert privileges(cluster, "gpu0") == (65532, 1 << 12 | 1 << 13, 2)


def test_a_daemon_that_waits_for_its_port_is_alive_but_not_ready(cluster):
    cluster.api.helm("upgrade", "-n", "sonde", "sonde", CHART, "--reuse-values", "--set",
                     "config.port=udp:late*,maxUnavailable=100%")
    daemons, = cluster.api.list("daemonsets", "apis/apps/v1")
    spec, = daemons["spec"]["template"]["spec"]["containers"]
    daemon = cluster.wait("the new daemon", lambda: "late*" in (
        each := cluster.containers["gpu1", "sonded"]).log.read_text() and each)
    cluster.wait("an answer", lambda: daemon.passes(spec["livenessProbe"]), 20)
    assert daemon.exec("sonde", "health", status=2).stdout == "the daemon has no port yet\n"
    cluster.wait("a node that is not ready", lambda: any(
        each.passes(spec["livenessProbe"]) and not each.passes(spec["readinessProbe"])
        for (_, name), each in list(cluster.containers.items()) if name == "sonded"))
