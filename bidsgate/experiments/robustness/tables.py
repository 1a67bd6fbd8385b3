"""The cases of one corruption, laid out by scan and severity."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bidsgate.experiments.robustness.records import CaseScore, RobustnessScore
from bidsgate.experiments.robustness.responses import Responses
from bidsgate.results.base import ScanResult

Results = Sequence[ScanResult[RobustnessScore]]


@dataclass(frozen=True)
class CaseTable:
    """A row for each scan, and a column for each severity from 0 up; None where no case was run."""

    cases: list[list[CaseScore | None]]
    severities: list[int]
    subjects: list[str]

    def column(self, place: int) -> list[CaseScore]:
        return [case for case in (row[place] for row in self.cases) if case]

    def responses(self, value: Callable[[CaseScore], float | None], *, falls: bool) -> Responses:
        values = np.array([[case and value(case) for case in row] for row in self.cases], float)
        ran = np.array([[case is not None for case in row] for row in self.cases])
        subjects = np.unique(self.subjects, return_inverse=True)[1]
        return Responses(values, ran, np.array(self.severities), subjects, falls)

    @cached_property
    def dice(self) -> Responses:
        return self.responses(lambda case: case.dice, falls=True)

    @cached_property
    def hd95(self) -> Responses:
        return self.responses(lambda case: case.hd95_mm, falls=False)

    def is_whole(self, place: int) -> bool:
        """Whether every scan was run at that severity."""
        return len(self.column(place)) == len(self.cases)

    @cached_property
    def run(self) -> list[int]:
        """The severities that any scan was run at."""
        return [severity for place, severity in enumerate(self.severities) if self.column(place)]

    @property
    def harshest(self) -> int:
        """The highest severity that any scan was run at."""
        return self.run[-1]


def case_tables(results: Results) -> dict[str, CaseTable]:
    """A table for each corruption of the suite, also if no scan got it."""
    suite: dict[str, set[int]] = {}
    by_scan = []
    for result in results:
        for name, severities in result.score.suite.items():
            suite.setdefault(name, set()).update(severities)
        for case in result.score.cases[1:]:
            suite.setdefault(case.corruption or "", set()).add(case.severity)
        by_scan.append({(case.corruption, case.severity): case for case in result.score.cases})
    subjects = [result.subject for result in results]
    return {
        name: CaseTable(
            [
                [result.score.cases[0], *(cases.get((name, s)) for s in sorted(severities))]
                for result, cases in zip(results, by_scan, strict=True)
            ],
            [0, *sorted(severities)],
            subjects,
        )
        for name, severities in suite.items()
    }
