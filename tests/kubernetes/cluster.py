# SPDX-License-Identifier: BSD-3-Clause
"""Stand-ins for the kubelet, the cluster's DNS and Node Feature Discovery, round a real control plane."""

import concurrent.futures
import contextlib
import threading
import time
from datetime import datetime, timezone

from containers import Container, make_volume
from lab.programs import wait_for

FEATURES = "etc/kubernetes/node-feature-discovery/features.d"
DOMAIN = "cluster.test"


def read_features(folder, now):
    """By the rules of Node Feature Discovery's local source."""
    labels = {}
    for path in folder.glob("[!.]*"):
        expiry = now
        for line in path.read_text().splitlines():
            if line.startswith("# +expiry-time="):
                expiry = datetime.fromisoformat(line.split("=", 1)[1])
            elif not line.startswith("#") and expiry >= now:
                labels.update([line.split("=", 1)])
    return labels


class Cluster(contextlib.ExitStack):
    def __init__(self, api, dns, hosts, folder):
        super().__init__()
        self.api, self.dns, self.folder = api, dns, folder
        self.hosts = {f"gpu{number}": host for number, host in enumerate(hosts)}
        self.containers = {}  # by node and container name
        self.lives = []  # of containers that were stopped: node, name, raw_ns when told to, exit status
        self.label_history = {name: [{}] for name in self.hosts}
        self.pull_s = 0  # how long a new pod takes to get its image
        self._pods, self._published = {}, None
        self._ending = threading.Event()
        self._threads = self.enter_context(concurrent.futures.ThreadPoolExecutor(64))
        self.callback(self._ending.set)

    def start(self):
        for name, host in self.hosts.items():
            room = {"cpu": "8", "memory": "64Gi", "pods": "20"}
            self.api.call("POST", "/api/v1/nodes", {
                "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
                "status": {"capacity": room, "allocatable": room,
                           "conditions": [{"type": "Ready", "status": "True"}]}})
        self._watcher = self._threads.submit(self._watch)

    def wait(self, what, condition, timeout=120):
        """As wait_for(), but it fails at once if a stand-in or a container has."""
        def holds():
            for thread in (self._watcher, *list(self._pods.values())):
                if thread.done():
                    thread.result()
            return condition()

        return wait_for(what, holds, timeout, interval=0.25)

    def disk(self, node):
        return self.folder / node

    def _watch(self):
        while not self._ending.wait(0.5):
            for pod in self.api.list("pods"):
                if pod["spec"].get("nodeName") and pod["metadata"]["uid"] not in self._pods:
                    self._pods[pod["metadata"]["uid"]] = self._threads.submit(self._run_pod, pod)
            self._publish()
            for node in self.hosts:
                self._label(node)

    def _publish(self):
        for each in self.api.list("endpointslices", "apis/discovery.k8s.io/v1"):
            service = each["metadata"]["labels"]["kubernetes.io/service-name"]
            addresses = sorted(endpoint["addresses"][0] for endpoint in each["endpoints"] or []
                               if endpoint["conditions"]["ready"])
            if service != "kubernetes" and addresses != self._published:
                self.dns.publish(f"{service}.{each['metadata']['namespace']}.svc.{DOMAIN}", addresses)
                self._published = addresses

    def _label(self, node):
        labels = read_features(self.disk(node) / FEATURES, datetime.now(timezone.utc))
        history = self.label_history[node]
        if labels != history[-1]:
            self.api.call("PATCH", f"/api/v1/nodes/{node}",
                          {"metadata": {"labels": {**dict.fromkeys(history[-1]), **labels}}})
            history.append(labels)

    def _run_pod(self, pod):
        node, meta = pod["spec"]["nodeName"], pod["metadata"]
        path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}"
        scratch = self.folder / "pods" / f"{node}-{meta['uid']}"
        scratch.mkdir(parents=True)
        volumes = {volume["name"]: make_volume(self.api, pod, volume, self.disk(node), scratch)
                   for volume in pod["spec"].get("volumes", [])}

        def start(spec):
            return Container(pod, spec, volumes, self.hosts[node], self.dns, scratch)

        def report(ready):
            since = datetime.now(timezone.utc).strftime("%FT%TZ")
            self.api.call("PATCH", f"{path}/status", {"status": {
                "phase": "Running", "podIP": self.hosts[node].address,
                "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": since}]}})

        self._ending.wait(self.pull_s)
        report(False)
        for spec in pod["spec"].get("initContainers", []):
            container = start(spec)
            assert container.process.wait(60) == 0, container.log.read_text()
        spec, = pod["spec"]["containers"]
        container = self.containers[node, spec["name"]] = start(spec)
        try:
            self._tend(container, spec, path, report)
        finally:
            told_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)
            status = container.stop(pod["spec"]["terminationGracePeriodSeconds"])
            self.lives.append((node, spec["name"], told_ns, status))
        self.api.call("DELETE", f"{path}?gracePeriodSeconds=0")

    def _tend(self, container, spec, path, report):
        """Until the pod is deleted. Where a kubelet would restart the container, the test fails."""
        probes = {kind: spec[kind] for kind in ("readinessProbe", "livenessProbe") if kind in spec}
        due = {kind: time.monotonic() + probe.get("initialDelaySeconds", 0) for kind, probe in probes.items()}
        failures, ready = dict.fromkeys(probes, 0), False
        while not self._ending.wait(0.5):
            pod = self.api.call("GET", path)
            if pod is None or "deletionTimestamp" in pod["metadata"]:
                return
            assert container.process.poll() is None, container.log.read_text()
            for kind, probe in probes.items():
                if time.monotonic() < due[kind]:
                    continue
                due[kind] += probe["periodSeconds"]
                failures[kind] = 0 if container.passes(probe) else failures[kind] + 1
                has_failed = failures[kind] >= probe["failureThreshold"]
                if kind == "livenessProbe":
                    assert not has_failed, container.log.read_text()
                elif has_failed if ready else failures[kind] == 0:
                    report(ready := not ready)
