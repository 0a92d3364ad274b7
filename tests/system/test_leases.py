# SPDX-License-Identifier: BSD-3-Clause
"""No lease is lost or granted twice, whatever befalls the daemon or its disk."""

import contextlib
import json
import os
import threading

import pytest

from lab.programs import wait_for
from lab.scheduling import A3_HOST, Line, channels_by_nic

HEAVY = {"operation": "expert_ffn"}


@pytest.fixture
def daemon(fleet):
    return fleet.on_loopback(1, "--topology", A3_HOST)[0]


def lease_ids(daemon):
    return [lease["lease"] for lease in daemon.query("leases")["leases"]]


def test_a_lease_survives_a_kill_and_still_counts(daemon):
    request = {"gpus": [0, 1], "channels": 4, "max_per_nic": 8}
    first = daemon.query("allocate", owner="kept", **request)
    daemon.kill()
    daemon.start()
    assert daemon.query("allocate", owner="kept", **request)["lease"] == first["lease"]
    assert channels_by_nic(daemon.query("allocate", **request)) == {"eth2": 8}


def test_what_was_answered_holds_after_a_kill_at_any_instant(daemon, chance):
    held, released = set(), set()
    for _ in range(int(os.environ.get("SONDE_KILLS", 3))):
        with Line(daemon) as line, contextlib.suppress(OSError, json.JSONDecodeError):
            held.add(line.ask("allocate")["lease"])
            killer = threading.Timer(chance.uniform(0, 0.05), daemon.kill)
            killer.start()
            while True:
                held.add(line.ask("allocate", channels=chance.choice([1, 32]))["lease"])
                while len(held) > 8:
                    reply = line.ask("release", lease=held.pop())
                    released.update(reply["released"] if reply["stored"] else [])
        killer.join()
        daemon.start()
        standing = set(lease_ids(daemon))
        assert held <= standing and not released & standing
        held = standing
    assert "damaged" not in daemon.log()


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_token_is_not_granted_again_after_a_restart(daemon, end):
    with Line(daemon) as line:
        token = line.ask("acquire", **HEAVY)["lease"]
        wait_for("the disk", lambda: line.ask("renew", lease=token)["stored"])
        assert line.ask("renew", lease=token, ttl_ms=10**9)["expires_in_ms"] == 3600_000
        getattr(daemon, end)()
    daemon.start()
    assert not daemon.query("acquire", **HEAVY)["granted"]
    daemon.query("release", lease=token)
    assert daemon.query("acquire", **HEAVY)["granted"]


def test_a_stalled_disk_refuses_allocations_but_not_tokens(daemon):
    daemon.connect().close()
    # Opening a FIFO blocks until somebody reads it.
    os.mkfifo(daemon.dir / "leases.jsonl.new")
    with Line(daemon) as first, Line(daemon) as retry:
        first.send("allocate", owner="job")
        assert retry.ask("allocate", owner="job")["code"] == first.read()["code"] == "not_stored"
        assert lease_ids(daemon) == []
        token = first.ask("acquire", **HEAVY)
        assert token["granted"] and not token["stored"]
    daemon.kill()


@pytest.mark.parametrize("small_disk", ["size=4m,mode=700"], indirect=True)
def test_a_full_disk_loses_no_lease(fleet, small_disk):
    daemon, = fleet.on_loopback(1, "--topology", A3_HOST, "--state-dir", small_disk)
    held = [daemon.query("allocate")["lease"]]
    with contextlib.suppress(OSError):
        (small_disk / "ballast").write_bytes(bytes(4 << 20))
    daemon.kill()
    daemon.start()
    with Line(daemon) as line:
        while "lease" in (reply := line.ask("allocate", channels=256)):
            held.append(reply["lease"])
    assert reply["code"] == "not_stored" and len(held) > 5
    daemon.kill()
    daemon.start()
    assert lease_ids(daemon) == held
    (small_disk / "ballast").unlink()
    assert daemon.query("allocate")["stored"]


@pytest.mark.parametrize("save, lost", [
    (lambda lines: "\ufeff" + "\r\n\r\n".join(lines), []),
    (lambda lines: "\n".join(json.dumps(json.loads(line), indent=2) for line in lines), []),
    (lambda lines: "\n".join([lines[0], lines[1][:99] + 512 * "\0" + lines[2], ""]), [1]),
], ids=["notepad", "indented", "zeroed-block"])
def test_an_edited_or_damaged_file_gives_all_that_it_can(daemon, save, lost):
    leases = [daemon.query("allocate")["lease"] for _ in range(3)]
    daemon.kill()
    file = daemon.dir / "leases.jsonl"
    file.write_text(save(file.read_text().splitlines()))
    daemon.start()
    assert lease_ids(daemon) == [lease for i, lease in enumerate(leases) if i not in lost]
    assert len(list(daemon.dir.glob("leases.jsonl.damaged-*"))) == len(lost)
