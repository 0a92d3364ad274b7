# SPDX-License-Identifier: BSD-3-Clause
"""Debian packages unpacked under the build folder, for those that must not be installed.

Installing a kernel would change how this machine boots, and installing chrony would replace its
time service. apt runs here on lists of its own, so the machine's sources stay as they are too.
"""

import fcntl
import os
import re
import shutil
from pathlib import Path

from lab.programs import BUILD, run

CACHE = BUILD / "unpacked"


def _apt(program, *words, **options):
    state = CACHE / "apt"
    return run(program, "-q", "-o", f"Dir::State::lists={state}/lists", "-o", f"Dir::Cache={state}",
               "-o", f"Dir::Etc::sourcelist={state}/sources.list", "-o", "Dir::Etc::sourceparts=-",
               "-o", "Debug::NoLocking=1", "-o", "APT::Sandbox::User=root",
               "-o", "Acquire::Languages=none", *words, timeout=600, **options)


def _update(suites):
    """Fetches the lists of this release's main archive, from the mirror that the machine uses."""
    release = re.search(r"VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text())[1]
    mirror = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)",
                 f"Release: {release}").stdout.split()[0]
    for folder in ("lists", "archives"):
        (CACHE / "apt" / folder / "partial").mkdir(parents=True, exist_ok=True)
    (CACHE / "apt/sources.list").write_text(
        "".join(f"deb {mirror} {release}{suite} main\n" for suite in suites))
    _apt("apt-get", "update")
    return release


def unpack(name, packages, backports=False, only=""):
    """Returns a folder with `packages`, and with whatever they need that this machine lacks.

    With `backports` they come from there if the mirror has it. `only` is a pattern that the names
    of the packages to unpack must start with.
    """
    CACHE.mkdir(parents=True, exist_ok=True)
    # Tests run side by side, and share apt's lists.
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _unpack(name, packages, backports, only)


def _unpack(name, packages, backports, only):
    root = CACHE / name
    if root.exists():
        return root
    wanted = ["install", "--simulate", "--reinstall", "--no-install-recommends", *packages]
    try:
        release = _update(["", "-backports"] if backports else [""])
        plan = _apt("apt-get", *wanted, *(["-t", f"{release}-backports"] if backports else []))
    except AssertionError:
        if not backports:
            raise
        return _unpack(name, packages, False, only)

    partial = CACHE / f"{name}.partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    needed = re.findall(rf"^Inst ({only}\S*) (?:\[\S+\] )?\((\S+)", plan.stdout, re.MULTILINE)
    _apt("apt-get", "download", *map("=".join, needed), cwd=partial)
    for package in list(partial.glob("*.deb")):
        run("dpkg-deb", "--extract", package, partial, timeout=600)
        package.unlink()
    return partial.rename(root)


def library_environment(root):
    """For running a program from an unpacked folder."""
    folders = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("lib/*-linux-gnu")]
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, folders))}
