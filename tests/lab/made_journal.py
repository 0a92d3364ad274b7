# SPDX-License-Identifier: BSD-3-Clause
"""An invented fleet's journal, line for line in the form that daemons write."""

import json
import math
import random

WINDOW_NS = 4 * 10**9
START_NS = 1_800_000_000 * 10**9
ID = "00000000000000a1"
# Stand-ins, replaced in each window.
BEGIN, MIDDLE, END = 7_777_777_777_777_777_771, 7_777_777_777_777_777_772, 7_777_777_777_777_777_773
EDGE_VARIANTS = 61


def line(record_type, logged_ns, **fields):
    return json.dumps({"type": record_type, "v": 1, **fields, "logged_ns": logged_ns},
                      separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


def delays(floor_ns, chance):
    p50 = floor_ns + chance.randrange(200, 300)
    return {"min": floor_ns + chance.randrange(40), "p50": p50,
            "p99": p50 + chance.randrange(500, 900), "max": 3 * p50}


def edge_line(src, dst, floor_ns, lost, chance):
    rtt = delays(2 * floor_ns, chance)
    return line("edge", END, src=src, dst=dst, src_port="verbs:mlx5_0:1", dst_port="verbs:mlx5_0:1",
                boot_id=ID, dst_boot_id=ID, start_ns=BEGIN, end_ns=END, t_ns=MIDDLE, status="ok",
                offset_ns=12345678, offset_lo_ns=12345678 - floor_ns,
                offset_hi_ns=12345678 + floor_ns, drift_ppb=1234.567, drift_lo_ppb=1034.567,
                drift_hi_ppb=1434.567, nic=None, sent=5000, completed=5000 - lost, pure=4000,
                lost_forward=lost, lost_backward=0, dropped_forward=0, dropped_backward=0,
                rtt_ns=rtt, one_way_forward_ns=delays(floor_ns, chance),
                one_way_backward_ns=delays(floor_ns, chance),
                stamps=dict.fromkeys(("src_tx", "src_rx", "dst_tx", "dst_rx"), "nic"),
                paths=[{"sent": 625, "completed": 625, "rtt_ns": rtt}] * 8)


def windows(names, count, reach=4, noise_ns=20, wander_ns=0, seed=1):
    """Yields each window's lines. Node i drifts by i ppm, and probes the next `reach` nodes.

    Offsets have white noise and a daily swing. The last edge loses packets in the middle tenth.
    """
    chance = random.Random(seed)
    pairs = [(i, (i + step) % len(names)) for i in range(len(names)) for step in range(1, reach + 1)]

    def edges(lost):
        return b"".join(edge_line(names[src], names[dst], 1000 if src // 8 == dst // 8 else 2200,
                                  lost * ((src, dst) == pairs[-1]), chance) for src, dst in pairs)

    blocks = [edges(0) for _ in range(min(count, EDGE_VARIANTS))]
    lossy = edges(300)
    quoted = [json.dumps(name, ensure_ascii=False) for name in names]
    for window in range(count):
        begin_ns = START_NS + window * WINDOW_NS
        now_ns, rest = begin_ns + WINDOW_NS, []
        block = lossy if 0.45 <= window / count < 0.55 else chance.choice(blocks)
        for stand_in, t_ns in ((BEGIN, begin_ns), (MIDDLE, begin_ns + WINDOW_NS // 2), (END, now_ns)):
            block = block.replace(b"%d" % stand_in, b"%d" % t_ns)
        phase = 2 * math.pi * window * WINDOW_NS / 86400e9
        for i, name in enumerate(quoted):
            t_ns = (window + 1000) * WINDOW_NS
            offset = i and i * t_ns // 10**6 + round(chance.gauss(wander_ns * math.sin(phase + i),
                                                                  noise_ns))
            drift = i and 1000 * i + 2 * math.pi * wander_ns / 86400 * math.cos(phase + i)
            rest.append(
                f'{{"type":"clock","v":1,"node":{name},"reference":{quoted[0]},"boot_id":"{ID}",'
                f'"timescale_id":"{ID}","t_ns":{t_ns},"status":"ok","offset_ns":{offset},'
                f'"offset_lo_ns":{offset - 1000},"offset_hi_ns":{offset + 1400},'
                f'"drift_ppb":{drift:.3f},"drift_lo_ppb":{drift - 200:.3f},'
                f'"drift_hi_ppb":{drift + 200:.3f},"cluster_ns":{now_ns},"logged_ns":{now_ns}}}\n'
                f'{{"type":"wall","v":1,"node":{name},"boot_id":"{ID}","t_ns":{t_ns},'
                f'"wall_ns":{now_ns},"doubt_ns":40,"logged_ns":{now_ns}}}\n')
            if window % 5 == 4:
                load = 0.4 + 0.3 * math.sin(3 * phase + i)
                rest.append(
                    f'{{"type":"load","v":1,"node":{name},"boot_id":"{ID}",'
                    f'"start_ns":{t_ns - 5 * WINDOW_NS},"end_ns":{t_ns},"action":"NONE",'
                    f'"utilization":{{"mlx5_0":{load:.3f}}},'
                    f'"peak_utilization":{{"mlx5_0":{load + 0.2:.3f}}},"logged_ns":{now_ns}}}\n')
        yield block + "".join(rest).encode()
