# SPDX-License-Identifier: BSD-3-Clause
import os
import random
import signal
from pathlib import Path

import pytest

from lab.daemon import Fleet
from lab.network import Network
from lab.programs import TEST_DATA, run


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


def seeded(preset):
    seed = int(os.environ.get("SONDE_SEED", preset))
    print(f"SONDE_SEED={seed}")
    return random.Random(seed)


@pytest.fixture
def chance():
    """The same random numbers in every run."""
    return seeded(1)


@pytest.fixture
def fresh_chance():
    """Other random numbers in every run, for what must hold whatever the seed."""
    return seeded(random.randrange(2**32))


def hear_sanitizers(fleet):
    """Only a daemon that ends by itself reports its leaks."""
    for daemon in fleet.daemons.values():
        if daemon.process is None:
            continue
        # unshare passes on no signal.
        if daemon.process.poll() is None and "unshare" not in daemon.prefix:
            daemon.signal(signal.SIGCONT)
            daemon.signal(signal.SIGTERM)
            daemon.process.wait(60)
        assert "Sanitizer" not in daemon.log() and "runtime error" not in daemon.log(), daemon.log()


@pytest.fixture
def fleet():
    with Fleet() as made:
        print(f"SONDE_SEED={made.seed}")
        yield made
        for daemon in made.daemons.values():
            if daemon.process is not None:
                print(f"--- {daemon.name}\n{daemon.log()}")
        if os.environ.get("SONDE_SANITIZED"):
            hear_sanitizers(made)


@pytest.fixture
def small_disk(fleet, request):
    """A tmpfs, mounted with the options that the test gives as this fixture's parameter."""
    if os.geteuid() != 0:
        pytest.skip("mounting a small disk needs root")
    disk = fleet.folder / "disk"
    disk.mkdir()
    run("mount", "-t", "tmpfs", "-o", request.param, "tmpfs", disk)
    yield disk
    run("umount", "--lazy", disk)
