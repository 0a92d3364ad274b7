# SPDX-License-Identifier: BSD-3-Clause
"""Acting as another user, which needs root."""

import contextlib
import os

NOBODY = 65534


@contextlib.contextmanager
def as_user(uid):
    """A daemon takes the connections that are made within the block for this user's."""
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
