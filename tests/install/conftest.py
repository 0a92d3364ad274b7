# SPDX-License-Identifier: BSD-3-Clause
import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def root():
    if os.geteuid() != 0:
        pytest.skip("installing into a sandbox needs root")
