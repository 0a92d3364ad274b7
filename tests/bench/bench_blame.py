# SPDX-License-Identifier: BSD-3-Clause
"""Naming lossy links in simulated fabrics of 512 hosts, beside plain voting.

Hosts have eight rails and the default budget. A tenth of the routes is unknown, one host in fifty is
starved, and every flow loses 0.002% by chance. A case has one to three links, anywhere between
switches, that begin to lose packets one way. It is diagnosed every 5 s, or every 30 s for the faint
loss. A fault is named if a call gives that link, that way, with no alternative. Every finding of
every call is scored, and one that several calls give counts once. No seed from 3,000,000 on is for tuning.

In voting each flow that lost a packet gives its links equal shares. It is given the right span, and
the threshold that serves it best on these very cases.

Times are CPU time, from the hosts' packed reports to the reply. The reference always has a recent map;
`map` times its building. The last row is for a fabric that answers no trace.
"""

import os
from collections import namedtuple
from statistics import median

from bench import Figure
from lab.programs import BUILD, run

PROGRAM = BUILD / "tests/bench/blame/score_blame"
FIRST_SEED = 3_000_000
CASES = int(os.environ.get("SONDE_CASES", 300))
Score = namedtuple("Score", "planted named named_at_end findings right")


def trial(tiers, cases, loss_ratio, seconds, calls):
    """The least coverage, the diagnosis's score, and that of voting at each threshold."""
    coverage, *lines = run(PROGRAM, "links", tiers, FIRST_SEED, cases, loss_ratio, seconds, calls,
                           timeout=1800).stdout.splitlines()
    blame, *voting = (Score(*map(int, line.split())) for line in lines)
    return float(coverage), blame, voting


def shares(score):
    return 100 * score.named / score.planted, 100 * score.right / max(score.findings, 1)


def measure():
    for tiers in (2, 3):
        coverages = []
        for loss_ratio, seconds, calls, least_named in ((0.01, 20, 4, 95), (0.001, 180, 6, 90)):
            coverage, blame, voting = trial(tiers, CASES, loss_ratio, seconds, calls)
            best = max(range(len(voting)), key=lambda threshold: sum(shares(voting[threshold])))
            name = f"{tiers} tiers, {loss_ratio:.1%} within {seconds} s"
            coverages.append(coverage)
            yield Figure(f"{name}: of {blame.planted} faults, named", shares(blame)[0], "%",
                         at_least=least_named)
            yield Figure(f"{name}: named by the last call alone",
                         100 * blame.named_at_end / blame.planted, "%")
            yield Figure(f"{name}: findings right", shares(blame)[1], "%", at_least=98)
            yield Figure(f"{name}: voting, named", shares(voting[best])[0], "%")
            yield Figure(f"{name}: voting, findings right", shares(voting[best])[1], "%")
        _, blame, voting = trial(tiers, 1, 0, 3600, 360)
        yield Figure(f"{tiers} tiers, a sound hour in 360 calls: false findings", blame.findings, at_most=0)
        yield Figure(f"{tiers} tiers, a sound hour: voting as for 0.1%", voting[best].findings)
        yield Figure(f"{tiers} tiers: links that three traced flows cross", 100 * min(coverages), "%",
                     at_least=99)

    rows = [line.split() for line in run(PROGRAM, "time", 4096).stdout.splitlines()]
    for case, name, faults in (("sound", "no fault", 0), ("links", "three lossy links", 3),
                               ("spine", "a dead spine", 1),
                               ("untraced", "a lossy spine and no routes", None)):
        blame_ms, whole_ms, found = (median(float(row[column]) for row in rows if row[0] == case)
                                     for column in (1, 2, 3))
        assert found == faults if faults is not None else found > 0, "a diagnosis was wrong"
        yield Figure(f"a diagnosis of 4,096 hosts with {name}", whole_ms, "ms", at_most=1000)
        yield Figure("  of which blame", blame_ms, "ms")
