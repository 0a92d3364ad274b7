# SPDX-License-Identifier: BSD-3-Clause
"""The rules of docs/architecture.md that the build does not enforce by itself."""

import graphlib
import re

from lab.programs import ROOT

# An include names a file below one of these.
INCLUDE_ROOTS = [ROOT / "lib", ROOT / "app", ROOT]


def sources():
    return [path for folder in ("app", "lib", "pktgen") for path in (ROOT / folder).rglob("*.[ch]")]


def includes(path):
    return re.findall(r'^#include "(.+)"', path.read_text(), re.M)


def test_includes_name_their_folder():
    """But for generated files, and for libsonde's installed headers, which lie side by side."""
    assert [(path.name, name) for path in sources() for name in includes(path)
            if ".." in name or not re.search(r"/|\.inc$|^sonde_inline\.h$", name)] == []


def test_no_files_include_each_other_in_a_circle():
    """A source file and its header count as one."""
    needs = {}
    for path in sources():
        module = path.with_suffix("")
        needs.setdefault(module, set()).update(
            (root / name).with_suffix("") for name in includes(path) for root in INCLUDE_ROOTS
            if (root / name).exists())
        needs[module].discard(module)
    assert sum(map(len, needs.values())) > len(needs)
    graphlib.TopologicalSorter(needs).prepare()
