# SPDX-License-Identifier: BSD-3-Clause
"""The files of a journal, read while its daemon rotates, packs and removes them."""

import subprocess


def older_files(folder, series="journal"):
    """Oldest first, by the names that they had before they were packed."""
    return sorted({folder / path.name.removesuffix(".zst") for path in folder.glob(f"{series}-*.jsonl*")})


def stored_bytes(path):
    """Of a file, or of its packed form. Empty if both are gone."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return subprocess.run(["zstd", "-dc", f"{path}.zst"], capture_output=True).stdout


def journal_text(folder, newest=None):
    """The whole lines of the current file, after those of all the older ones or of the newest few."""
    while True:
        older = older_files(folder)
        current = stored_bytes(path) if (path := folder / "journal.jsonl").exists() else b""
        if older[-1:] == older_files(folder)[-1:]:
            text = b"".join(map(stored_bytes, older[-(newest or 0):])) + current
            return text[:text.rfind(b"\n") + 1].decode()
