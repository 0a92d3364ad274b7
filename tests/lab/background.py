# SPDX-License-Identifier: BSD-3-Clause
"""Doing something over and over while a test goes on."""

import contextlib
import threading


@contextlib.contextmanager
def repeating(action):
    """Calls action(wait) again and again in a thread. wait(seconds) ends early with the block."""
    over = threading.Event()

    def repeat():
        while not over.is_set():
            action(over.wait)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
