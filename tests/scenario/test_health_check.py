# SPDX-License-Identifier: BSD-3-Clause
"""The health check's limit and modes, on a real slurmctld. A stand-in for `sonde` calls every node dead."""

import pytest

from lab.programs import wait_for
from lab.slurm_controller import SlurmController

NODES = [f"n{number}" for number in range(30)]
SONDE = r"""#!/bin/bash
case $* in
*get_telemetry*) echo '{"telemetry": {"node": "NODE", "ports": [{"port": "p", "unhealthy_for_ns": 1e12}]}}' ;;
*members*) echo '{"members": ["NODE", "other"], "states": {}}' ;;
*fleet*) echo '{"hosts": []}' ;;
*) echo '{"faults": [{"certain": true, "node": "NODE", "port": "p", "kind": "dead", "summary": "NODE p",
    "evidence": "$(false) is text"}'"$OTHER_FAULTS"']}' ;;
esac | sed "s/NODE/$SLURMD_NODENAME/g"
"""


@pytest.fixture
def slurm(network, tmp_path):
    with SlurmController(network.host(), tmp_path / "slurm", len(NODES)) as controller:
        (controller.bin / "sonde").unlink()
        (controller.bin / "sonde").write_text(SONDE)
        (controller.bin / "sonde").chmod(0o755)
        yield controller


def test_nodes_that_all_fail_at_once_stop_at_the_limit(slurm):
    # Each drain waits for the others, so that every node has seen room under the limit.
    real = (slurm.bin / "scontrol").resolve()
    (slurm.bin / "scontrol").unlink()
    (slurm.bin / "scontrol").write_text(f"""#!/bin/bash
        echo >>{slurm.folder}/arrived
        until (($(wc -l <{slurm.folder}/arrived) >= 12)); do ((SECONDS < 40)) || exit 1; sleep .2; done
        exec {real} "$@"
        """)
    (slurm.bin / "scontrol").chmod(0o755)
    said = slurm.check(NODES[:12])
    drained = slurm.drained()
    assert len(drained) == 3
    assert set(said) == {"", *(f"drained {node}: sonde: dead: {node} p: $(false) is text\n"
                               for node in drained)}

    assert "3 nodes have gone in 3600 s, and the limit is 3" in slurm.check(["n20"])[0]
    assert slurm.drained() == drained
    slurm.check(["n20"], SONDE_DRAIN_LIMIT="4")
    assert slurm.drained().keys() == {*drained, "n20"}


def test_nodes_with_one_diagnosis_take_turns_so_that_none_is_drained_for_a_moment(slurm):
    nodes = NODES[:6]
    real = (slurm.bin / "scontrol").resolve()
    (slurm.bin / "scontrol").unlink()
    # A drain is slow, so that those who do not wait their turn see room. Waiting is for the first three.
    for name, script in (
            ("scontrol", f'/bin/sleep 3; {real} "$@" && echo "$2 $3" >>{slurm.folder}/updates'),
            ("sleep", f'((${{1%.*}} < 10)) && exec /bin/sleep "$1"\n'
                      f'until (($(wc -l <{slurm.folder}/updates) >= 3 || SECONDS > 40))\n'
                      'do /bin/sleep .2; done')):
        (slurm.bin / name).write_text(f"#!/bin/bash\n{script}\n")
        (slurm.bin / name).chmod(0o755)
    (slurm.folder / "updates").touch()
    slurm.check(nodes, OTHER_FAULTS="".join(
        f', {{"certain": true, "node": "{node}", "port": "of {node}", "kind": "dead"}}' for node in nodes))
    assert sorted((slurm.folder / "updates").read_text().splitlines()) == [
        f"NodeName={node} State=DRAIN" for node in nodes[:3]]


def test_nodes_that_others_drained_count_until_they_leave_the_window(slurm):
    slurm.run("scontrol", "update", "NodeName=n[0-2]", "State=DRAIN", "Reason=repair")
    assert "not draining" in slurm.check(["n5"])[0] and len(slurm.drained()) == 3
    wait_for("a drain", lambda: "drained" in slurm.check(["n5"], SONDE_DRAIN_WINDOW_S="10")[0], interval=2)
    assert slurm.check(["n0"], SONDE_DRAIN_LIMIT="100%") == [""] and slurm.drained()["n0"] == "repair"


@pytest.mark.parametrize("settings, words", [
    (b"\xef\xbb\xbfSONDE_HEALTH_MODE=report\r\n# a trial\r\n", "would drain n1: sonde: dead: n1 p"),
    (b"SONDE_HEALTH_MODE=Report", "must be drain or report"),
    (b"SONDE_LASTING_S=2m", "must be a number of seconds"),
    (b"SONDE_DRAIN_LIMIT=ten", "must be a count of nodes"),
])
def test_reporting_and_wrong_settings_drain_nobody(slurm, settings, words):
    (slurm.folder / "slurm.env").write_bytes(settings)
    assert words in slurm.check(["n1"])[0]
    assert slurm.drained() == {}
