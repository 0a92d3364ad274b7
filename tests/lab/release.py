# SPDX-License-Identifier: BSD-3-Clause
"""What keeping a release's files and checking a later build against them have in common."""

import contextlib
import ctypes
import hashlib
import json
import re
import tempfile
from decimal import Decimal
from pathlib import Path

import zmq
from zmq.utils import z85

from lab.programs import BUILD, ROOT, run, sonde
from lab.scheduling import A3_HOST


REQUESTS = {
    "health_check": {}, "now": {}, "wall": {}, "members": {}, "get_telemetry": {}, "journal": {},
    "allocate": {"owner": "job", "channels": 2, "ttl_ms": 60000},
    "acquire": {"operation": "expert_ffn", "detach": True, "owner": "step"},
    "renew": {"owner": "job"}, "leases": {}, "release": {"owner": "step"}, "throttle": {},
    "get_bandwidth_stats": {}, "host": {}, "fleet": {}, "diagnose": {}, "check": {"watch_ms": 10},
    "work_packet": {"data": {"packet_id": "p", "operation": "expert_ffn"}},
    "journal_time": {}, "faults": {}, "incidents": {}, "routes": {}, "map": {"routes_among": ["n0", "n1"]},
    "place": {"hosts": 1}, "clear": {},
}
# Until the reference has heard from every host and has run a round of diagnosis.
NOT_YET = {"busy", "no_placement"}
# These pass only between daemons, so no release promises them.
DAEMONS_QUERIES = {"held_answer", "held_statuses", "job_rails", "measure", "own_status", "survey",
                   "transfer", "troubles"}
DEVELOPERS_PAGES = {"architecture.md", "building.md", "changelog.md", "performance.md", "wire.md"}


def field_paths(value, above=""):
    """Such as `gpus[].pci:str`, for each value that is not null."""
    if isinstance(value, dict):
        return {path for key, item in value.items() for path in field_paths(item, f"{above}.{key}")}
    if isinstance(value, list):
        return {path for item in value for path in field_paths(item, above + "[]")}
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return set() if value is None else {f"{above}:{kind}"}


def command_line_names():
    """Each command with each of its flags, and libsonde's symbols."""
    commands = re.findall(r"^  ([a-z]\S*)", run(BUILD / "sonde", "--help").stdout, re.M)
    names = set(re.findall(r" [^A] (\w+@*\w*)",
                           run("nm", "-D", "--defined-only", BUILD / "libsonde.so").stdout))
    for program, *words in [["sonded"], ["sonde-pktgen"], *(["sonde", name] for name in commands)]:
        helped = run(BUILD / program, *words, "--help").stdout
        names |= {" ".join([program, *words, flag])
                  for flag in re.findall(r"^ +(?:-., )?(--[a-z0-9-]+)", helped, re.M)}
    return names


def start_pair(fleet):
    """The reference of a pair that is in sync."""
    pair = fleet.on_loopback(2, "--window", "250ms", "--cadence", "5ms", "--topology", A3_HOST,
                             start=False)
    for daemon in pair:
        daemon.arguments += ["--metrics-file", daemon.dir / "sonde.prom", "--metrics-interval", "250ms",
                             "--metrics-set", "full"]
        daemon.start()
    for daemon in pair:
        daemon.wait_state()
    return pair[0]


def daemon_names(daemon):
    """The types of query, and the fields of replies and of records, as they are just now."""
    names = {f"query {name}" for name in daemon.query("no_such_type")["types"]
             if name not in DAEMONS_QUERIES}
    for name, fields in REQUESTS.items():
        reply = daemon.query(name, **fields)
        if reply.get("code") in NOT_YET:
            continue
        assert "ignored_fields" not in reply and reply["status"] != "error", reply
        if name == "check":  # these depend on the machine's NICs
            del reply["findings"], reply["hosts"]
        names |= field_paths(reply, f"reply {name}")
    for name in ("edge", "clock", "wall", "timescale", "run", "health", "load"):
        for record in daemon.records(name):
            names |= field_paths(record, f"record {name}")
    metrics = daemon.dir / "sonde.prom"
    for name, labels in re.findall(r"^(\w+)(\S*)", metrics.read_text() if metrics.exists() else "", re.M):
        names |= {f"metric {name}", *(f"metric {name} {key}" for key in re.findall(r'(\w+)="', labels))}
    return names


def output_names(daemon):
    """The fields that commands print as JSON, and the columns of exports."""
    status = json.loads(daemon.sonde("status", "--json").stdout)
    names = field_paths(status["fleet"], "output status.fleet")
    names |= field_paths(json.loads(daemon.sonde("matrix", "--json", status=None).stdout), "output matrix")
    names |= field_paths(json.loads(sonde("topo", "--json", "--topology", A3_HOST).stdout), "output topo")
    for command in (["now"], ["fleet"], ["diagnose"], ["incidents"], ["map"], ["place", "--hosts", "1"]):
        printed = daemon.sonde(*command, "--json", status=None).stdout
        names |= field_paths(json.loads(printed or "null"), f"output {command[0]}")
    for kind in ("edges", "clocks", "wall"):
        heading = sonde("export", "--format", kind, "--journal", daemon.dir).stdout.split()[0]
        names |= {f"column {kind} {column}" for column in heading.split(",")}
    return names


def documented_names():
    """Each word that the users' manual sets as code and the product spells too, outside C comments.

    This covers what a healthy pair never shows: error codes, states, rare fields, variables of
    the environment, and the names in the C header and the Python package.
    """
    spans = [span for page in (ROOT / "docs").glob("*.md") if page.name not in DEVELOPERS_PAGES
             for span in re.findall(r"`([^`]+)`", re.sub(r"(?s)```.*?```", "", page.read_text()))]
    product = "\n".join(re.sub(r"(?s)/\* .*?\*/|/\*\n.*?\*/", "", path.read_text(errors="replace"))
                        for folder in ("app", "config", "lib", "pktgen")
                        for path in (ROOT / folder).rglob("*")
                        if path.is_file() and "__pycache__" not in path.parts)
    word = re.compile(r"[A-Za-z_]\w+")
    return set(word.findall(" ".join(spans))) & set(word.findall(product)) - DAEMONS_QUERIES


def convert_local_stamp(run_dir, raw_ns):
    """sonde_convert() as a program built for version 1 of the library calls it."""
    library, handle = ctypes.CDLL(BUILD / "libsonde.so.1"), ctypes.c_void_p()
    time = (ctypes.c_int64 * 5)()
    assert library.sonde_open(bytes(run_dir), ctypes.byref(handle)) == 0
    result = library.sonde_convert(handle, 0, ctypes.c_int64(raw_ns), time)
    library.sonde_close(handle)
    assert result == 0
    return {"cluster_ns": time[0], "earliest_ns": time[1], "latest_ns": time[2],
            "timescale_id": f"{time[3] % 2**64:016x}"}


@contextlib.contextmanager
def control_socket(kind, key_file):
    """A member's ROUTER or DEALER, with its keys derived as docs/wire.md says."""
    secret = bytes.fromhex(key_file.read_text().split()[1])
    listener, caller = (
        z85.encode(hashlib.blake2b(key=secret, salt=subkey.to_bytes(8, "little"),
                                   person=b"sonde-v1", digest_size=32).digest())
        for subkey in (2, 3))
    with zmq.Context() as context, context.socket(kind) as socket:
        socket.linger, socket.rcvtimeo = 0, 30000
        if kind == zmq.ROUTER:
            socket.curve_server, socket.curve_secretkey = True, listener
        else:
            socket.curve_serverkey = zmq.curve_public(listener)
            socket.curve_secretkey, socket.curve_publickey = caller, zmq.curve_public(caller)
        yield socket


def read_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def stored_text(*paths):
    """Of files that may be compressed."""
    return run("zstd", "-dcf", *paths).stdout


def sonde_json(*words):
    """What a command prints with --json, whatever its verdict."""
    done = sonde(*words, "--json", status=None)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    return json.loads(done.stdout)


def fabric_answers(folder):
    """What the commands make of the files in a release's folder `fabric`."""
    journal, saved_map = folder / "gathered.jsonl.zst", folder / "map.json"
    return {"diagnose": sonde_json("diagnose", journal),
            "diagnose_named": sonde_json("diagnose", "--fabric", folder / "switches.txt", journal),
            "map": sonde_json("map", journal),
            "topology_conf": sonde("map", "--format", "slurm", saved_map).stdout}


def aligned_ns(traces):
    """Where `align` puts the one event in a release's folder `traces`."""
    with tempfile.TemporaryDirectory() as folder:
        merged = Path(folder, "merged.json")
        sonde("align", "--journal", traces, "-o", merged, traces / "trace.json")
        trace = json.loads(merged.read_text(), parse_float=Decimal)
    event, = (event for event in trace["traceEvents"] if event["name"] == "step")
    return trace.get("baseTimeNanoseconds", 0) + int(event["ts"] * 1000)
