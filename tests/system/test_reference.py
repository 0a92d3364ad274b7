# SPDX-License-Identifier: BSD-3-Clause
"""The page of the manual that is made from the tables of options."""

import re
import sys

from lab.programs import BUILD, ROOT, run

PAGE = ROOT / "docs/commands.md"


def test_the_page_is_up_to_date():
    made = run(sys.executable, "-B", ROOT / "docs/man/make_reference.py", BUILD).stdout
    assert PAGE.read_text() == made, "an option has changed: run `make docs`"


def test_the_page_has_every_option_of_the_daemon():
    flags = re.findall(r"^  (--[a-z-]+)", run(BUILD / "sonded", "--help").stdout, re.M)
    daemons_part = PAGE.read_text().split("\n## ")[1]
    assert flags and re.findall(r"^\| `(--[a-z-]+)", daemons_part, re.M) == flags
