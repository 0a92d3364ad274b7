# SPDX-License-Identifier: BSD-3-Clause
"""Reads what a program's --help prints from its tables of options."""

import re
import subprocess
from typing import NamedTuple

# The text begins in this column, or in it on the next line if the flag reaches too far.
OPTION = re.compile(r"^  (?=-)(?:(.{25}) (?=\S)|(.+)\n {28})(.+)$", re.MULTILINE)


class Help(NamedTuple):
    usage: str
    summary: str
    options: list[tuple[str, str, str]]  # flag, argument and text
    commands: list[str]


def read_help(*command: str) -> Help:
    output = subprocess.check_output([*command, "--help"], text=True)
    usage, summary = output.removeprefix("Usage: ").splitlines()[:2]
    options = []
    for short, long, text in OPTION.findall(output):
        flag, argument = re.split(r"(?<!,) |$", (short or long).strip() + " ", maxsplit=1)
        options.append((flag, argument.strip(), text))
    return Help(usage.strip(), summary, options, re.findall(r"^  ([a-z][a-z-]*) ", output, re.MULTILINE))


def read_commands(program: str) -> dict[str, Help]:
    return {name: read_help(program, name) for name in read_help(program).commands}
