# SPDX-License-Identifier: BSD-2-Clause
"""From samples to a line of a table: the estimate, its uncertainty, and the verdict."""

import math
from dataclasses import dataclass
from statistics import median
from typing import Callable, Sequence

Samples = Sequence[float]
Unit = Callable[[float], str]


def _digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def microseconds(ns: float) -> str:
    return f"{_digits(round(ns) / 1e3)} µs"


def milliseconds(ns: float) -> str:
    return f"{_digits(ns / 1e6)} ms"


def percent(share: float) -> str:
    return f"{_digits(round(share * 100, 3))}%"


def fraction(share: float) -> str:
    return f"1/{_digits(1 / share)}" if share > 0 else "0"


def times(ratio: float) -> str:
    return f"{ratio:.2f}×"


def per_second(rate: float) -> str:
    return f"{_digits(rate)}/s"


def megabytes(size: float) -> str:
    return f"{_digits(size / 1e6)} MB"


def minus(samples: Samples, others: Samples) -> list[float]:
    """Round by round, which cancels whatever slowed the whole round."""
    return [sample - other for sample, other in zip(samples, others, strict=True)]


def over(samples: Samples, others: Samples) -> list[float]:
    base = median(others)
    assert base > 0, "the figure to compare with is lost in the noise"
    return [sample / base for sample in samples]


@dataclass
class Figure:
    label: str
    samples: Samples
    unit: Unit
    at_most: float | None = None
    at_least: float | None = None
    quantile: float = 0.5
    unmeasurable: bool = False  # the target is an interval that reaches down to zero

    def _at(self, quantile: float) -> float:
        rank = math.ceil(quantile * len(self.samples)) - 1
        return sorted(self.samples)[min(max(rank, 0), len(self.samples) - 1)]

    def _interval(self) -> tuple[float, float]:
        """The 95% confidence interval of a quantile, by ranks: it assumes no distribution."""
        count = len(self.samples)
        reach = 1.96 * math.sqrt(self.quantile * (1 - self.quantile) / count)
        return self._at(self.quantile - reach), self._at(self.quantile + reach + 1 / count)

    def _verdict(self) -> tuple[str, str]:
        value, (low, high) = self._at(self.quantile), self._interval()
        if self.unmeasurable:
            return "too small to measure", "met" if low <= 0 else "**short**"
        if self.at_most is not None:
            sign, limit, met = "≤", self.at_most, value <= self.at_most
        elif self.at_least is not None:
            sign, limit, met = "≥", self.at_least, value >= self.at_least
        else:
            return "", ""
        doubt = ", within noise" if low < limit < high else ""
        return f"{sign} {self.unit(limit)}", ("met" if met else "**short**") + doubt

    def cells(self) -> list[str]:
        spreads = [" to ".join(map(self.unit, ends)) if len(self.samples) > 1 else ""
                   for ends in (self._interval(), (self._at(0.25), self._at(0.75)))]
        if self.quantile == 1:
            spreads[0] = ""  # the worst that was seen estimates nothing
        return [self.label, self.unit(self._at(self.quantile)), *spreads, *self._verdict()]


def table(figures: Sequence[Figure]) -> str:
    head = ["", "measured", "95% interval", "middle half", "target", ""]
    lines = [head, ["---"] * len(head), *(figure.cells() for figure in figures)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
