# SPDX-License-Identifier: BSD-3-Clause
import os
from pathlib import Path

import pytest

from lab.daemon import Fleet
from lab.network import Network
from lab.programs import TEST_DATA


@pytest.fixture
def network():
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    with Network() as made:
        yield made


@pytest.fixture
def test_data():
    if TEST_DATA is None:
        pytest.skip("SONDE_TEST_DATA is not set")
    return Path(TEST_DATA)


@pytest.fixture
def fleet():
    with Fleet() as made:
        print(f"SONDE_SEED={made.seed}")
        yield made
        for daemon in made.daemons.values():
            if daemon.process is not None:
                print(f"--- {daemon.name}\n{daemon.log()}")
