# SPDX-License-Identifier: BSD-3-Clause
"""A pod's volumes and containers under runc, laid out as a kubelet and containerd would."""

import base64
import json
import os
import re
import subprocess
from pathlib import Path

from control_plane import PREPARED
from lab.programs import run

DEFAULT_SECCOMP = Path("/usr/share/containers/seccomp.json")


def seccomp_for(capabilities):
    """The default profile of buildah and CRI-O, whose rules depend on the capabilities."""
    profile = json.loads(DEFAULT_SECCOMP.read_text())
    return {"defaultAction": profile["defaultAction"], "defaultErrnoRet": profile["defaultErrnoRet"],
            "syscalls": [rule for rule in profile["syscalls"]
                         if set(rule["includes"].get("caps", [])) <= set(capabilities)
                         and not set(rule["excludes"].get("caps", [])) & set(capabilities)]}


def project(folder, files, mode, group):
    """Each file is a link through ..data, which is a link too."""
    real = folder / "..2026_01_01"
    real.mkdir(parents=True)
    (folder / "..data").symlink_to(real.name)
    for name, content in files.items():
        (real / name).write_bytes(content)
        (real / name).chmod(mode | (0o440 if group else 0))
        os.chown(real / name, 0, group)
        (folder / name).symlink_to(f"..data/{name}")
    folder.chmod(0o1777)


def make_volume(api, pod, volume, disk, scratch):
    """Returns its folder. `disk` stands for the node's root."""
    group = pod["spec"]["securityContext"].get("fsGroup", 0)
    home, folder = f"/api/v1/namespaces/{pod['metadata']['namespace']}", scratch / volume["name"]
    if source := volume.get("hostPath"):
        folder = disk / source["path"].lstrip("/")
        if source["type"] == "DirectoryOrCreate":
            folder.mkdir(0o755, parents=True, exist_ok=True)
    elif source := volume.get("secret"):
        data = api.call("GET", f"{home}/secrets/{source['secretName']}")["data"]
        project(folder, {name: base64.b64decode(text) for name, text in data.items()},
                source["defaultMode"], group)
    elif source := volume.get("configMap"):
        data = api.call("GET", f"{home}/configmaps/{source['name']}")["data"]
        project(folder, {name: text.encode() for name, text in data.items()}, source["defaultMode"], group)
    else:
        assert "emptyDir" in volume, volume
        folder.mkdir()
        folder.chmod(0o777)
    return folder


def bind(source, destination, read_only):
    return {"type": "bind", "source": str(source), "destination": destination,
            "options": ["rbind", "ro" if read_only else "rw"]}


class Container:
    def __init__(self, pod, spec, volumes, host, dns, scratch):
        self.name = f"{host.namespace}-{pod['metadata']['uid'][:8]}-{spec['name']}"
        self.runc = ["runc", "--root", scratch / "runc"]
        bundle, self.log = scratch / f"{spec['name']}.bundle", scratch / f"{spec['name']}.log"
        bundle.mkdir()
        run("runc", "spec", cwd=bundle)
        config = json.loads((bundle / "config.json").read_text())
        self._configure(config, pod["spec"], spec)
        if pod["spec"].get("hostNetwork"):
            next(each for each in config["linux"]["namespaces"] if each["type"] == "network")[
                "path"] = f"/run/netns/{host.namespace}"
        config["mounts"] += [bind(volumes[mount["name"]], mount["mountPath"], mount.get("readOnly"))
                             for mount in spec.get("volumeMounts", [])]
        if pod["spec"]["dnsPolicy"] == "ClusterFirstWithHostNet":
            config["mounts"].append(bind(dns.folder / "resolv.conf", "/etc/resolv.conf", True))
        (bundle / "config.json").write_text(json.dumps(config))
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*self.runc, "run", "--bundle", bundle, self.name],
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @staticmethod
    def _configure(config, pod, spec):
        name = spec["image"].split(":")[0]
        image = json.loads((PREPARED / f"{name}.json").read_text())["OCIv1"]["config"]
        security = {**pod["securityContext"], **spec.get("securityContext", {})}
        uid, gid = map(int, image.get("User", "0:0").split(":"))
        uid = security.get("runAsUser", uid)
        assert not security.get("privileged") and not (uid == 0 and security.get("runAsNonRoot"))
        added = [f"CAP_{each}" for each in security.get("capabilities", {}).get("add", [])]
        env = {each["name"]: each.get("value") or {"spec.nodeName": pod["nodeName"]}[
            each["valueFrom"]["fieldRef"]["fieldPath"]] for each in spec.get("env", [])}
        words = (spec.get("command") or image["Entrypoint"]) + spec.get("args", [])
        config["root"] = {"path": str(PREPARED / name), "readonly": True}
        config["process"].update(
            terminal=False, noNewPrivileges=not security.get("allowPrivilegeEscalation", True), rlimits=[],
            args=[re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], word) for word in words],
            env=image.get("Env", []) + [f"{key}={value}" for key, value in env.items()],
            user={"uid": uid, "gid": security.get("runAsGroup", gid if uid else 0),
                  "additionalGids": [security["fsGroup"]] if "fsGroup" in security else []},
            capabilities={kind: added for kind in ("bounding", "effective", "permitted")})
        if security.get("seccompProfile") == {"type": "RuntimeDefault"}:
            config["linux"]["seccomp"] = seccomp_for(added)

    def exec(self, *command, status=0, **options):
        return run(*self.runc, "exec", self.name, *command, status=status, **options)

    def signal(self, name):
        run(*self.runc, "kill", self.name, name, status=None)

    def passes(self, probe):
        try:
            done = self.exec(*probe["exec"]["command"], status=None, timeout=probe["timeoutSeconds"])
        except subprocess.TimeoutExpired:
            return False
        return done.returncode == 0

    def stop(self, grace_s):
        """Returns the exit status."""
        self.signal("TERM")
        try:
            return self.process.wait(grace_s)
        except subprocess.TimeoutExpired:
            self.signal("KILL")
            return self.process.wait(30)
