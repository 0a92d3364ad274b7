# SPDX-License-Identifier: BSD-3-Clause
"""A real etcd, API server, scheduler and controller manager, on one test host."""

import contextlib
import http.client
import json
import secrets
import socket
import subprocess

from lab.programs import ROOT, run, wait_for

PREPARED = ROOT / "build-kubernetes"
BIN = PREPARED / "conda/bin"
CHART = ROOT / "config/kubernetes/chart"


class ControlPlane(contextlib.ExitStack):
    def __init__(self, host, folder):
        super().__init__()
        self.host, self.folder = host, folder
        self.kubeconfig = f"--kubeconfig={folder}/kubeconfig"

    def _launch(self, program, *words):
        with (self.folder / f"{program}.log").open("w") as log:
            process = subprocess.Popen([*self.host.prefix, BIN / program, *words], stdout=log, stderr=log,
                                       cwd=self.folder)
        self.callback(process.wait)
        self.callback(process.kill)

    def start(self):
        token = secrets.token_hex()
        (self.folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
        (self.folder / "kubeconfig").write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": f"https://{self.host.address}:6443",
                                                      "certificate-authority": "certs/apiserver.crt"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))
        (self.folder / "kubeconfig").chmod(0o600)
        run("openssl", "genrsa", "-out", self.folder / "accounts.key")
        self._launch("etcd", "--unsafe-no-fsync")
        # No node controller runs, which would take the taint of a new node away.
        self._launch("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=certs",
                     "--token-auth-file=tokens", "--authorization-mode=RBAC", "--allow-privileged",
                     f"--advertise-address={self.host.address}", "--service-cluster-ip-range=10.96.0.0/24",
                     "--service-account-key-file=accounts.key", "--service-account-issuer=test",
                     "--service-account-signing-key-file=accounts.key",
                     "--disable-admission-plugins=TaintNodesByCondition")
        wait_for("API server", lambda: self.kubectl("get", "--raw=/readyz", status=None).returncode == 0,
                 timeout=90, interval=1)
        common = self.kubeconfig, "--secure-port=0", "--leader-elect=false"
        self._launch("kube-scheduler", *common)
        self._launch("kube-controller-manager", *common,
                     "--controllers=daemonset,endpointslice,serviceaccount")
        self._launch("kubectl", self.kubeconfig, "proxy", "--unix-socket=api.sock")
        wait_for("proxy", (self.folder / "api.sock").exists)
        wait_for("controllers", lambda: self.list("serviceaccounts"), timeout=120)

    def kubectl(self, *words, **options):
        return self.host.run(BIN / "kubectl", self.kubeconfig, f"--cache-dir={self.folder}/cache", *words,
                             **options)

    def helm(self, *words, **options):
        return self.host.run("env", f"HOME={self.folder}", BIN / "helm", self.kubeconfig, *words, **options)

    def call(self, method, path, body=None):
        """None if there is no such object."""
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(60)
            connection.sock.connect(str(self.folder / "api.sock"))
            kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
            connection.request(method, path, body and json.dumps(body), {"Content-Type": kind})
            response = connection.getresponse()
            reply = json.load(response)
        assert response.status < 300 or response.status == 404, reply
        return reply if response.status < 300 else None

    def list(self, resource, group="api/v1"):
        return self.call("GET", f"/{group}/{resource}")["items"]
