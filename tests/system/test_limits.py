# SPDX-License-Identifier: BSD-3-Clause
"""Input past a limit is refused by name, in little memory. Endless input shows that it is quick."""

import gzip
import json
import os
import re
import shlex

import pytest

from lab.programs import BUILD, run
from lab.scheduling import A3_HOST

CAP = ["prlimit", f"--as={256 << 20}"]
CHECK = "sonded --check-config --name a"
ALONE = f"{CHECK} --nodes a=127.0.0.1"
START = "sonded --name a --nodes a=127.0.0.1 --dir run --duration 1s"
LAUGHS = ('<!DOCTYPE system [<!ENTITY e0 "ha">'
          + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
          + ']><system version="&e12;"/>')

pytestmark = pytest.mark.skipif("SONDE_SANITIZED" in os.environ, reason="ASan needs address space")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("limits")
    (made / "deep.json").write_text('{"nodes": ' + "[" * 100000)
    (made / "deep.xml").write_text("<system>" + "<cpu>" * 100000)
    (made / "laughs.xml").write_text(LAUGHS)
    (made / "wide.csv").write_text("x," * 2000 + "src,dst,tx_ns,rx_ns\n" + "1," * 2000 + "a,b,1,2\n")
    (made / "bomb.gz").write_bytes(gzip.compress(b'{"nodes": "') + gzip.compress(b"x" * 2**20) * 4096)
    with (made / "huge").open("wb") as sparse:
        sparse.truncate(1 << 40)
    (made / "huge").chmod(0o600)
    return made


@pytest.mark.parametrize("command, complaint", [
    (f"{CHECK} --nodes a,n[1-999999999999]", "65,?536"),
    (f"{CHECK} --nodes a,r[1-9999]n[1-9999]x[1-9999]", "65,?536"),
    (f"{CHECK} --nodes a,{'n' * 64}", "63"),
    (f"{ALONE} --port udp:eth[1-999999999]", "single digit"),
    (f"sonde topo --topology {A3_HOST} --fabric-nics eth[1-12]", "single digit"),
    (f"{START} {' '.join(f'--port udp:e{n}' for n in range(65))}", "64"),
    (f"{ALONE} --degree 65", "64"),
    (f"{ALONE} --paths 17", "16"),
    (f"{ALONE} --probe-size 8193", "8,?192"),
    (f"{ALONE} --window 31m", "30m|1800s"),
    (f"{ALONE} --config bomb.gz", "4 MiB"),
    (f"{ALONE} --config deep.json", "depth|deep"),
    (f"{ALONE} --key-file huge", "not a.* key"),
    ("sonde topo --topology huge", "16 MiB"),
    ("sonde topo --topology /dev/zero", "16 MiB"),
    ("sonde topo --topology deep.xml", "deep|nest"),
    ("sonde topo --topology laughs.xml", "amplification|entit"),
    (f"sonde alloc --topology {A3_HOST} --channels 257", "256"),
    ("sonde replay wide.csv", "1,?024"),
    ("sonde replay /dev/zero", "binary"),
    ("sonde replay bomb.gz", "1 MiB"),
    ("sonde export --journal bomb.gz", "1 MiB"),
    ("sonde diagnose bomb.gz", "1 MiB"),
    ("sonde report -o page.html bomb.gz", "1 MiB"),
], ids=lambda text: text[-40:])
def test_a_command_refuses(folder, command, complaint):
    program, *words = shlex.split(command)
    assert re.search(complaint, run(*CAP, BUILD / program, *words, cwd=folder, status=2).stderr)


def test_a_daemon_refuses_and_lives_on(fleet):
    daemon = fleet.on_loopback(1, "--topology", A3_HOST, start=False)[0]
    daemon.prefix = ["env", "MALLOC_ARENA_MAX=1", *CAP]
    daemon.start()
    for query_type, fields in [("fleet", {"nodes": "n[1-999999999999]"}),
                               ("matrix_start", {"nodes": "n[1-999999999999]"}),
                               ("matrix_start", {"exchanges": 10**9}),
                               ("allocate", {"channels": 10**9}),
                               ("allocate", {"owner": "x" * 256}),
                               ("acquire", {"operation": "expert_ffn", "ttl_ms": 3600_001}),
                               ("subscribe", {"types": ["edge"] * 65})]:
        assert daemon.query(query_type, **fields)["code"] == "bad_request", (query_type, fields)
    with daemon.connect() as client:
        for _ in range(300):
            client.sendall(b"[" * (1 << 20))
        client.sendall(b"\n")
        assert json.loads(client.makefile().readline())["code"] == "too_large"
    assert daemon.query("health_check")["status"] == "ok"
