# SPDX-License-Identifier: BSD-3-Clause
"""What a user has after installing the Debian packages, or a clone, far from the checkout."""

import json
import re

import pytest

from lab.programs import ROOT, run
from lab.sandbox import Sandbox

PROGRAMS = ["sonde", "sonded", "sonde-pktgen"]
ALONE = "sonded --name a --nodes a=127.0.0.1,b=127.0.0.1:7771 --window 250ms"


@pytest.fixture(scope="module", params=["deb", "clone"])
def machine(request, tmp_path_factory):
    with Sandbox() as sandbox:
        if request.param == "deb":
            sandbox.install_debs()
            sandbox.prefix_dir = "/usr"
        else:
            origin = tmp_path_factory.mktemp("origin")
            run("git", "clone", "--bare", "--no-local", ROOT, origin)
            run("cp", "-r", origin, sandbox.path("/tmp/origin.git"))
            sandbox.sh("""git clone file:///tmp/origin.git /tmp/sonde
                          cd /tmp/sonde
                          meson setup build -Dtests=disabled
                          make install
                          rm -r /tmp/sonde""", timeout=1200)
            sandbox.prefix_dir = "/usr/local"
        sandbox.start(ALONE)
        sandbox.start(f"{ALONE} --name b --dir /tmp/b")
        sandbox.sh("sonde wait")
        yield sandbox


def test_the_demo_runs(machine):
    assert machine.sh("command -v sonde") == f"{machine.prefix_dir}/bin/sonde"
    assert "n1" in machine.sh("sonde demo --duration 4s")


def test_the_fabric_demo_names_its_link(machine, tmp_path):
    """Its routers cannot be set up under the sandbox's read-only /proc/sys, so copies run outside."""
    assert "a container must be privileged" in machine.sh("sonde demo --fabric 2>&1", status=1)
    run("cp", *(machine.path(f"{machine.prefix_dir}/bin/{name}") for name in ("sonde", "sonded")), tmp_path)
    reply = json.loads(run(tmp_path / "sonde", "demo", "--fabric", "--json").stdout)
    assert all(reply["fault"][end] == reply["broken"][end] for end in ("from", "to"))


def test_the_manuals_program_builds_through_pkg_config(machine):
    program = re.search(r"```c\n(.*?)```", (ROOT / "docs/libsonde.md").read_text(), re.DOTALL)[1]
    machine.path("/tmp/now.c").write_text(program)
    printed = machine.sh("cd /tmp; cc now.c $(pkg-config --cflags --libs sonde); ./a.out")
    later_ns = json.loads(machine.sh("sonde now --json"))["cluster_ns"]
    assert 0 < later_ns - int(printed.split()[0]) < 60e9


def test_pip_installs_the_python_package_offline(machine):
    printed = machine.sh(f"""
        python3 -m venv --without-pip /tmp/venv
        python3 -m pip --python /tmp/venv/bin/python install --quiet --no-index --no-cache-dir \
            {machine.prefix_dir}/share/sonde/python/*.whl
        /tmp/venv/bin/python -c 'import sonde; print(sonde.Clock().now().state)'""")
    assert printed == "in_sync"


def flags_in(text):
    return set(re.findall(r"^ +(?:-., )?(--[a-z0-9-]+)", text, re.MULTILINE))


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_man_page_has_every_option(machine, program):
    commands = re.findall(r"^  ([a-z]\S*)", machine.sh(f"{program} --help"), re.MULTILINE) or [""]
    helped = flags_in(machine.sh("\n".join(f"{program} {name} --help" for name in commands)))
    page = machine.sh(f"LC_ALL=C MANWIDTH=200 man {program}")
    assert len(helped) > 10 and helped <= flags_in(page)
    assert all(f"{program} {name}" in page for name in commands)


@pytest.mark.parametrize("line, offered", [
    ("sonde jo", "journal"),
    ("sonde journal --out", "--output"),
    ("sonded --check", "--check-config"),
    ("sonded --poll s", "spin sleep"),
    ("sonde-pktgen --mode f", "flood"),
    ("sonde nosuch --d", ""),
])
def test_bash_completes(machine, line, offered):
    words = line.split()
    assert offered == machine.sh(f"""
        . {machine.prefix_dir}/share/bash-completion/completions/{words[0]}
        complete -p {words[0]} >/dev/null
        COMP_WORDS=({line}) COMP_CWORD={len(words) - 1}
        _sonde {words[0]} {words[-1]} {words[-2]}
        echo "${{COMPREPLY[@]}}" """)


def test_the_unit_and_the_slurm_scripts_name_the_installed_programs(machine):
    machine.sh(f"""systemd-analyze verify sonded.service
                   cd {machine.prefix_dir}/share/sonde
                   test -x slurm/job.sh -a -e examples/64-hosts-8-rails.json
                   test -s monitoring/alerts.yml -a -s monitoring/dashboard.json
                   grep -q '^export PATH={machine.prefix_dir}/bin:' slurm/prolog.sh""")


@pytest.mark.parametrize("machine", ["deb"], indirect=True)
def test_the_packages_manual_is_whole(machine):
    links = re.findall(r"\]\(([^#)]+)", machine.sh("cat /usr/share/doc/sonde/README.md"))
    assert "docs/changelog.md" in links
    machine.sh(f"cd /usr/share/doc/sonde; ls -L {' '.join(links)}")
