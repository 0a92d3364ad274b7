# SPDX-License-Identifier: BSD-3-Clause
"""Prints a man page, with @OPTIONS@ and @COMMANDS@ filled in from the program's own --help."""

import re
import subprocess
import sys
from pathlib import Path

# The text begins in this column, or in it on the next line if the flag reaches too far.
OPTION = re.compile(r"^  (?=-)(?:(.{25}) (?=\S)|(.+)\n {28})(.+)$", re.MULTILINE)


def read_help(*command: str) -> str:
    return subprocess.check_output([*command, "--help"], text=True)


def escape(text: str) -> str:
    return re.sub(r"([\\*_]|^[-.#\[|:;])", r"\\\1", text.strip())


def list_options(help_text: str) -> str:
    entries = []
    for short, long, text in OPTION.findall(help_text):
        flag, argument = re.split(r"(?<!,) |$", (short or long).strip() + " ", maxsplit=1)
        entries.append(f"*{flag}* {escape(argument)}\n\t{escape(text)}\n")
    return "\n".join(entries)


def list_commands(program: str) -> str:
    sections = []
    for name in re.findall(r"^  ([a-z][a-z-]*) ", read_help(program), re.MULTILINE):
        help_text = read_help(program, name)
        usage, summary = help_text.removeprefix("Usage: ").splitlines()[:2]
        sections.append(f"## {escape(usage)}\n\n{escape(summary)}\n\n{list_options(help_text)}")
    return "\n".join(sections)


def main(scdoc: str, template: str, program: str) -> None:
    program = str(Path(program).resolve())
    page = Path(template).read_text()
    page = page.replace("@OPTIONS@\n", list_options(read_help(program)))
    page = page.replace("@COMMANDS@\n", list_commands(program))
    subprocess.run([scdoc], input=page, text=True, check=True)


main(*sys.argv[1:])
