# SPDX-License-Identifier: BSD-3-Clause
"""Prints docs/commands.md from the --help of the programs in a build folder."""

import re
import sys

from program_help import Help, read_commands, read_help

INTRODUCTION = """\
# Commands and options

<!-- `make docs` writes this page from the programs' tables of options. Do not edit it. -->

This page lists every option of `sonded` and of each `sonde` command, as `--help` and the man pages do.
Each option of `sonded` but `--config` and `--check-config` is also a key of the config file.
[Configuring the daemon](options.md) explains that file, the units and the exit statuses.
"""


def row(flag: str, argument: str, text: str) -> str:
    meaning, default = re.findall(r"^(.*?)(?: \[([^][]*)\])?$", text)[0]
    cells = [f"`{flag} {argument}`" if argument else f"`{flag}`", meaning, default]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def section(title: str, command: Help) -> str:
    text = f"## {title}\n\n{command.summary.rstrip('.')}. Usage: `{command.usage}`\n"
    if command.options:
        text += "\n| Option | Meaning | Default |\n|---|---|---|\n"
    return text + "".join(row(*option) for option in command.options)


def main(build: str) -> None:
    commands = {"sonded": read_help(f"{build}/sonded")}
    commands.update((f"sonde {name}", command) for name, command in read_commands(f"{build}/sonde").items())
    print(INTRODUCTION, *(section(*entry) for entry in commands.items()), sep="\n", end="")


main(*sys.argv[1:])
