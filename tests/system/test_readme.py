# SPDX-License-Identifier: BSD-3-Clause
"""The README's commands, word for word, and the manual's links."""

import json
import os
import re
import shlex
import shutil
import subprocess
import time

from lab.programs import BUILD, ROOT, run, skip_if_not_built, wait_for

MAKING, STARTING, ASKING = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)


def test_the_make_targets_exist():
    for line in MAKING.splitlines():
        run(*shlex.split(line, comments=True), "--dry-run", cwd=ROOT)


def test_two_hosts_start_and_answer(network, tmp_path):
    skip_if_not_built("dpdk:net_af_packet0")
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}",
                   "NCCL_TOPO_FILE": str(ROOT / "tests/fixtures/a3-highgpu.nccl.xml")}
    hosts = {"a": network.host(), "b": network.host()}
    network.cable(hosts["a"], "eth0", hosts["b"], "eth0")
    keygen, sonded = map(shlex.split, STARTING.splitlines())
    run(*keygen, cwd=tmp_path, env=environment)
    daemons = []
    try:
        for number, (name, host) in enumerate(hosts.items(), 1):
            host.bring_up("eth0", f"10.0.0.{number}/24")
            (tmp_path / name / "traces").mkdir(parents=True)
            shutil.copy(tmp_path / "key", tmp_path / name)
            daemons.append(subprocess.Popen([*host.prefix, *sonded, "--name", name],
                                            cwd=tmp_path / name, env=environment))
        for name in hosts:
            journal = tmp_path / name / "run/journal.jsonl"
            wait_for("time", lambda: journal.exists() and '"cluster_ns"' in journal.read_text())
        for name in hosts:
            event = {"ph": "X", "name": "work", "pid": 1, "tid": 1, "ts": time.time_ns() // 1000, "dur": 5}
            (tmp_path / f"b/traces/{name}.json").write_text(json.dumps({"traceEvents": [event]}))
        for line in ASKING.splitlines()[1:]:
            done = hosts["b"].run("bash", "-c", f"{ASKING.splitlines()[0]}; {line}", status=None,
                                  cwd=tmp_path / "b", env=environment)
            # These two judge the link, and a busy machine's veth may well be found slow.
            verdict = done.returncode == 1 and re.match("sonde (matrix|diagnose)", line) and done.stdout
            assert done.returncode == 0 or verdict, f"{line}\n{done.stderr}"
    finally:
        for daemon in daemons:
            daemon.kill()
            daemon.wait()
    assert "dpdk:net_af_packet0" in (tmp_path / "b/report.html").read_text()
    assert (tmp_path / "b/merged.json.gz").stat().st_size > 0


def test_the_worked_example_prints_what_the_method_says(tmp_path):
    example = re.search(r"```\n(\$ awk.*?)```", (ROOT / "docs/method.md").read_text(), re.S)[1]
    *commands, printed = example.splitlines()
    script = "\n".join(line.removeprefix("$ ") for line in commands)
    environment = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}
    assert run("bash", "-c", script, cwd=tmp_path, env=environment).stdout == printed + "\n"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, path, anchor)
