# SPDX-License-Identifier: BSD-3-Clause
"""`sonde demo --fabric`, as a newcomer runs it."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from lab.programs import BUILD, run, sonde, wait_for

NOBODY = 65534
SEEN_OF_THE_HOST = "ip -d address; ip route; sysctl net.ipv4.conf net.ipv4.ip_forward"

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="changing users and namespaces needs root")


def test_an_ordinary_user_sees_the_broken_link_named_and_avoided():
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/"}
    if run("unshare", "-Urn", "true", status=None, **user).returncode != 0:
        pytest.skip("this system gives users no namespaces")
    with tempfile.TemporaryDirectory() as installed:
        os.chmod(installed, 0o755)
        for program in ("sonde", "sonded"):
            shutil.copy(BUILD / program, installed)
        shown = run(f"{installed}/sonde", "demo", "--fabric", env={"PATH": "/usr/bin", "LC_ALL": "C"},
                    **user).stdout
    print(shown)
    near, far = re.search(r"(\w+) now drops 5% of what it sends to (\w+)\.", shown).groups()
    assert f"lossy: link {near} -> {far}\n" in shown

    leaf, spine = (int(name[-1]) for name in sorted([near, far]))
    _, above, leaves, below, _ = shown.split("\n\n")[-2].splitlines()
    assert re.findall(r"\[n(\d)\]", leaves) == [str(host) for host in range(6) if host // 2 != leaf]
    arrow = "^" if far == "spine0" or near == "spine1" else "v"
    assert (above, below)[spine].index(f"{arrow} loses") == leaves.index(f"leaf{leaf}") + 2
    assert shown.count("loses") == 1 and shown.isascii()


def test_it_fails_if_another_link_is_named(tmp_path):
    """This tc breaks the link beside the one that it is told to."""
    (tmp_path / "tc").write_text(f"""#!/bin/bash
        declare -A other=([spine0]=spine1 [spine1]=spine0 [leaf0]=leaf2 [leaf1]=leaf2 [leaf2]=leaf0)
        exec {shutil.which("tc")} "${{@:1:3}}" "${{other[$4]}}" "${{@:5}}"
    """)
    (tmp_path / "tc").chmod(0o755)
    done = sonde("demo", "--fabric", "--json", status=1,
                 env={**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"})
    reply = json.loads(done.stdout)
    assert reply["error"].startswith('wrong verdict: Sonde says "lossy: link ')
    assert reply["error"].endswith("loss from {from} to {to}".format(**reply["broken"]))
    assert reply["error"] in done.stderr and "placement_after" not in reply


def is_running(pid):
    try:
        return "(sonded) Z" not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda ending: ending.name)
def test_it_leaves_the_host_alone_and_nothing_behind(network, tmp_path, ending):
    host = network.host()
    before = host.run("sh", "-c", SEEN_OF_THE_HOST).stdout
    folders = set(Path("/dev/shm").glob("sonde-*"))
    with subprocess.Popen([*host.prefix, BUILD / "sonde", "demo", "--fabric"], text=True,
                          env={**os.environ, "TMPDIR": str(tmp_path)}, start_new_session=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as demo:
        try:
            assert any(line.startswith("4. ") for line in demo.stdout)
            daemons = Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()
            used = {os.stat(f"/proc/{pid}/ns/net").st_ino for pid in [demo.pid, *daemons]}
            during = host.run("sh", "-c", SEEN_OF_THE_HOST).stdout
        finally:
            os.killpg(demo.pid, ending)
        complaint = demo.stderr.read()
    assert len(used) == 7 and os.stat(f"/run/netns/{host.namespace}").st_ino not in used
    if ending == signal.SIGINT:
        assert (demo.returncode, complaint) == (1, "sonde: error: the demo was interrupted\n")
    wait_for("the daemons' end", lambda: not any(map(is_running, daemons)))
    assert before == during
    assert not list(tmp_path.iterdir()) and set(Path("/dev/shm").glob("sonde-*")) <= folders


def test_it_says_what_is_missing():
    forbid = "echo 0 | tee /proc/sys/user/max_{user,net}_namespaces"
    hide = 'mount --bind /dev/null "$(realpath "$(command -v tc)")"'
    for obstacle, remedy in [(forbid, "run the demo with sudo"), (hide, "tc: install iproute2")]:
        done = run("unshare", "-Urm", "bash", "-ec", f'{obstacle}; "$0" demo --fabric', BUILD / "sonde",
                   status=1)
        assert remedy in done.stderr
