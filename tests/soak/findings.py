# SPDX-License-Identifier: BSD-3-Clause
"""What a soak has counted, the worst that it has seen, and what went wrong."""

import collections

CHECKS = ("intervals", "verdicts", "incidents", "holds", "losses", "journals", "leases", "memory",
          "descriptors", "recovery", "exits", "coverage")
TOLD_AT_ONCE = 50  # of each check, so that nobody waits for the end of a run that has failed


class Findings:
    def __init__(self):
        self.failures = {check: [] for check in CHECKS}
        self.counts = collections.Counter()
        self.worst = {}

    def require(self, check, holds, *evidence):
        if not holds:
            self.failures[check].append(" ".join(map(str, evidence)))
            if len(self.failures[check]) <= TOLD_AT_ONCE:
                print(f"failure of {check}: {self.failures[check][-1]}")

    def note_worst(self, name, value):
        self.worst[name] = max(self.worst.get(name, value), value)

    def __str__(self):
        return "\n".join([
            *(f"{count:>12,}  {name}" for name, count in sorted(self.counts.items())),
            *(f"{value:>12,.2f}  {name}" for name, value in sorted(self.worst.items())),
            *(f"{len(found) or 'no':>12}  failures of {check}" for check, found in self.failures.items())])
