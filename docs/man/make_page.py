# SPDX-License-Identifier: BSD-3-Clause
"""Prints a man page, with @OPTIONS@ and @COMMANDS@ filled in from the program's own --help."""

import re
import subprocess
import sys
from pathlib import Path

from program_help import Help, read_commands, read_help


def escape(text: str) -> str:
    return re.sub(r"([\\*_]|^[-.#\[|:;])", r"\\\1", text.strip())


def list_options(command: Help) -> str:
    return "\n".join(f"*{flag}* {escape(argument)}\n\t{escape(text)}\n"
                     for flag, argument, text in command.options)


def list_commands(program: str) -> str:
    return "\n".join(f"## {escape(command.usage)}\n\n{escape(command.summary)}\n\n{list_options(command)}"
                     for command in read_commands(program).values())


def main(scdoc: str, template: str, program: str) -> None:
    program = str(Path(program).resolve())
    page = Path(template).read_text()
    page = page.replace("@OPTIONS@\n", list_options(read_help(program)))
    page = page.replace("@COMMANDS@\n", list_commands(program))
    subprocess.run([scdoc], input=page, text=True, check=True)


main(*sys.argv[1:])
