# SPDX-License-Identifier: BSD-3-Clause
"""Benchmarks. Each bench_NAME.py has a `measure()` that yields figures."""

from dataclasses import dataclass
from typing import Optional


@dataclass
class Figure:
    """A measured value, with the limit that it must stay at or under, or at or over."""

    name: str
    value: float
    unit: str = ""
    at_most: Optional[float] = None
    at_least: Optional[float] = None

    def holds(self):
        return ((self.at_most is None or self.value <= self.at_most)
                and (self.at_least is None or self.value >= self.at_least))

    def __str__(self):
        line = f"  {self.name:<64}{self.value:>10.4g} {self.unit:<8}"
        for sign, limit in (("<=", self.at_most), (">=", self.at_least)):
            if limit is not None:
                line += f" must be {sign} {limit:g}: {'holds' if self.holds() else 'MISSED'}"
        return line.rstrip()
