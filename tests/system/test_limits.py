# SPDX-License-Identifier: BSD-3-Clause
"""Flags and files past a limit are refused by name, in little memory.

Endless input shows that the refusal is quick.
"""

import gzip
import json
import re
import shlex

import pytest

from lab.memory_cap import CAP, needs_cap
from lab.programs import BUILD, run
from lab.scheduling import A3_HOST
from lab.traces import EPOCH_NS, S, Host

CHECK = "sonded --check-config --name a"
ALONE = f"{CHECK} --nodes a=127.0.0.1"
START = "sonded --name a --nodes a=127.0.0.1 --dir run --duration 1s"
ALIGN = "sonde align --journal a.jsonl -o out.json"
LAUGHS = ('<!DOCTYPE system [<!ENTITY e0 "ha">'
          + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
          + ']><system version="&e12;"/>')
STAMPS = "src,dst,tx_ns,rx_ns\n"

pytestmark = needs_cap


def each(form, count):
    return "".join(form.replace("#", str(number)) for number in range(count))


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def host(**counts):
    classes = {"gpus": "0x030200", "nics": "0x020000", "others": "0x010800"}
    devices = "".join(each(f'<pci busid="#:0{bus}:00.0" class="{classes[kind]}"/>', count)
                      for bus, (kind, count) in enumerate(counts.items()))
    return f"<system><cpu>{devices}</cpu></system>"


def trace(*events):
    start_us = (EPOCH_NS + S) // 1000
    return f'{{"host_name": "a", "traceEvents": [{"".join(events)} {{"ts": {start_us}}}]}}'


def endless(start):
    """4 GiB when unpacked."""
    return gzip.compress(start) + gzip.compress(b"x" * 2**20) * 4096


FILES = {
    "deep.json": '{"nodes": ' + "[" * 100000,
    "deep.xml": "<system>" + "<cpu>" * 100000,
    "laughs.xml": LAUGHS,
    "entities.xml": f'<!DOCTYPE topology [<!ENTITY e "{"x" * 2**20}">]><topology>'
                    + '<info name="&e;"/>' * 40 + "</topology>",
    "devices.xml": host(others=4097),
    "gpus.xml": host(gpus=65),
    "nics.xml": host(gpus=64, nics=4032),
    "wide.csv": "x," * 2000 + STAMPS + "1," * 2000 + "a,b,1,2\n",
    "titled.csv": "a title\n" * 100 + STAMPS + "a,b,1,2\n",
    "late.csv": STAMPS + f"a,b,1,{2**62}\n",
    "named.csv": STAMPS + f"{'n' * 254},b,1,2\n",
    "bomb.gz": endless(b'{"nodes": "'),
    "event-bomb.gz": endless(b'{"traceEvents": [{"name": "'),
    "a.jsonl": lines(*Host("a").records()),
    "late.jsonl": lines(Host("a").wall_record(EPOCH_NS, wall_ns=2**62)),
    "2080.jsonl": lines(Host("a").wall_record(EPOCH_NS, wall_ns=3_480_000_000 * S)),
    "named.jsonl": lines(Host("n" * 254).wall_record(EPOCH_NS)),
    "day.jsonl": lines(*[record(EPOCH_NS + step * 1000 * S) for step in range(87)
                         for record in (Host("a").clock_record, Host("a").wall_record)]),
    "nodes.jsonl": each(lines(Host("n#").clock_record(EPOCH_NS)), 32769),
    "threads.json": trace(each('{"ph": "M", "pid": 1, "tid": #},', 100000)),
    "thread.json": trace(f'{{"ph": "M", "pid": 1, "tid": "{"t" * 1022}"}},'),
    "2080.json": trace('{"ts": 3480000000000000},'),
    "noted.json": trace(),
    "noted.json.sonde.json": endless(b'{"node": "'),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("limits")
    for name, data in FILES.items():
        (made / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    with (made / "huge").open("wb") as sparse:
        sparse.truncate(1 << 40)
    (made / "huge").chmod(0o600)
    with (made / "matrix.json").open("w") as matrix:
        matrix.write('{"pairs_done":0,"cells":[')
        matrix.truncate(2**30 + 1)
    return made


@pytest.mark.parametrize("command, complaint", [
    (f"{CHECK} --nodes a,n[1-999999999999]", "65,?536"),
    (f"{CHECK} --nodes a,r[1-9999]n[1-9999]x[1-9999]", "65,?536"),
    (f"{CHECK} --nodes a,{'n' * 254}", "253"),
    (f"{ALONE} --port udp:eth[1-999999999]", "single digit"),
    (f"sonde topo --topology {A3_HOST} --fabric-nics eth[1-12]", "single digit"),
    (f"{START} {' '.join(f'--port udp:e{n}' for n in range(65))}", "64"),
    (f"{ALONE} {each(' --port udp:e#_[0-9]', 7)}", "at most 64 ports"),
    (f"{ALONE} --port udp:e{',' * 507}", "511"),
    (f"{ALONE} --port dpdk:e,{'x' * 254}", "255"),
    (f"{ALONE} --port udp:{'e' * 60}", "63"),
    (f"{ALONE} --rail {'r' * 64}", "63"),
    (f"{ALONE} --max-wander 1000001", "1000000|1e\\+06"),
    (f"{ALONE} --max-nic-wander 1000001", "1000000|1e\\+06"),
    (f"{ALONE} --min-delay 1001ms", "to 1s"),
    (f"{ALONE} --max-per-nic 65537", "65536"),
    (f"{ALONE} --lease-ttl 8761h", "31536000s"),
    (f"{ALONE} {each(' --resource r#=/dev/null,1', 129)}", "128 NICs and resources"),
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
    ("sonde topo --topology entities.xml", "32 MiB"),
    ("sonde topo --topology devices.xml", "4096 devices"),
    ("sonde topo --topology gpus.xml", "64 GPUs"),
    ("sonde topo --topology nics.xml", "256 NICs"),
    (f"sonde alloc --topology {A3_HOST} --channels 257", "256"),
    ("sonde replay wide.csv", "1,?024"),
    ("sonde replay titled.csv", "100 lines"),
    ("sonde replay late.csv", f"to {2**62 - 1}"),
    ("sonde replay named.csv", "253"),
    ("sonde replay /dev/zero", "binary"),
    ("sonde replay bomb.gz", "1 MiB"),
    ("sonde export --journal bomb.gz", "1 MiB"),
    ("sonde diagnose matrix.json", "1024 MiB"),
    ("sonde diagnose bomb.gz", "1 MiB"),
    ("sonde report -o page.html bomb.gz", "1 MiB"),
    ("sonde report -o page.html nodes.jsonl", "32768 nodes"),
    ("sonde export --journal day.jsonl --format xla --nodes a --window 10ms -o xla", "4000000 rounds"),
    (f"{ALIGN} --journal late.jsonl noted.json", r"2\^62"),
    (f"{ALIGN} --journal 2080.jsonl noted.json", "1961 to 2079"),
    (f"{ALIGN} --journal named.jsonl noted.json", "253"),
    (f"{ALIGN} 2080.json", "1961 to 2079"),
    (f"{ALIGN} threads.json", "100000 processes and threads"),
    (f"{ALIGN} thread.json", "1022 bytes"),
    (f"{ALIGN} noted.json", "1 MiB"),
    (f"{ALIGN} bomb.gz", "no traceEvents"),
    (f"{ALIGN} event-bomb.gz", "16 MiB"),
], ids=lambda text: text[-40:])
def test_a_command_refuses(folder, command, complaint):
    program, *words = shlex.split(command)
    assert re.search(complaint, run(*CAP, BUILD / program, *words, cwd=folder, status=2).stderr)
