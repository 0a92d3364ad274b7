# SPDX-License-Identifier: BSD-3-Clause
"""Pages in headless Chromium."""

import html
import json
import os
import re
import tempfile
from pathlib import Path

from lab.programs import run

QUIET = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--host-resolver-rules=MAP * ~NOTFOUND"]


def chromium(page, *words, size=(1400, 1000)):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        return run("chromium", *QUIET, *(["--no-sandbox"] if os.geteuid() == 0 else []),
                   f"--user-data-dir={profile}", f"--window-size={size[0]},{size[1]}", *words,
                   Path(page).resolve().as_uri())


def evaluate(page, script, **options):
    """Runs the body of a function after the page's own scripts, and returns its result.

    Fails if any script threw, or the browser had a complaint about the page.
    """
    probe = page.with_suffix(".probe.html")
    probe.write_text(page.read_text() + f"""<script>
        document.body.dataset.result = JSON.stringify((() => {{ {script} }})());</script>""")
    done = chromium(probe, "--enable-logging=stderr", "--dump-dom", **options)
    assert not re.findall(r".*:CONSOLE.*", done.stderr), done.stderr
    return json.loads(html.unescape(re.search(r'<body [^>]*data-result="([^"]*)"', done.stdout)[1]))
