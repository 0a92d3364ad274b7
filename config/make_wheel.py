# SPDX-License-Identifier: BSD-3-Clause
"""Builds the Python package's wheel from a copy, because setuptools litters its source folder."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = "from setuptools import build_meta; build_meta.build_wheel('.')"

source, wheel, depfile = map(Path, sys.argv[1:])
with tempfile.TemporaryDirectory() as scratch:
    copy = Path(scratch) / "package"
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("build", "*.egg-info"))
    subprocess.run([sys.executable, "-Wignore", "-c", BUILD], cwd=copy, check=True,
                   stdout=subprocess.DEVNULL)
    shutil.move(copy / wheel.name, wheel)
inputs = [source / "pyproject.toml", *source.glob("sonde/*.py")]
depfile.write_text(f"{wheel}: " + " ".join(str(path).replace(" ", "\\ ") for path in inputs) + "\n")
