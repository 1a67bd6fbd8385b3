"""One scan's measurements, from the table of `--volumes` or from the tool's text files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from bidsgate.engine.context import ScoringContext
from bidsgate.errors import DataError, MissingInputError
from bidsgate.results.cases import Name, VisitSet
from bidsgate.storage import volumes
from bidsgate.storage.cases import name_of
from bidsgate.storage.tables import Row, index_rows
from bidsgate.storage.volumes import Measurement, VolumeTable


class Rows:
    """The rows of a table that belong to one scan."""

    def __init__(self, context: ScoringContext, path: Path, factors: Mapping[str, float]) -> None:
        self._table, self._record, self._factors = VolumeTable.read(path), context.record, factors
        siblings = (p.name.split("_desc-") for p in context.layout.records(context.record.subject))
        self._others = [
            name_of(base, [])
            for base, rest in siblings
            if rest.startswith("atrophy_") and base != context.record.base
        ]

    def measure(self, pair: VisitSet) -> Measurement:
        row = self._row(pair, pair.condition, of_pair=True)
        if row is not None:
            return volumes.measurement(row)
        before, after = (self._row(case, case.condition, of_pair=False) for case in pair.cases)
        if before is None or after is None:
            which = f"the condition {pair.condition} of " if len(self._factors) > 1 else ""
            absent = f"{which}{self._record.base}"
            if before or after:
                absent = pair.cases[after is None].base
            raise MissingInputError(f"{self._table.path}: has no row for {absent}; add one")
        return Measurement.of_volumes(volumes.volume(before), volumes.volume(after))

    def _row(self, unit: Name, condition: str, *, of_pair: bool) -> Row | None:
        """The row that names the unit itself, or else the source scan and the condition."""
        found: list[Row] = []
        if unit.subject != self._record.subject:
            # The subject's other scans have cases of the same subject name.
            others = [
                name_of(other.base.replace(other.subject, unit.subject, 1), [])
                for other in self._others
            ]
            found += self._table.rows(unit, others if unit.session == self._record.session else [])
        if of_pair or unit.session == self._record.session:
            of_source = self._table.rows(self._record, self._others)
            found += [row for row in of_source if self._condition(row) == condition]
        wanted = (row for row in found if volumes.is_of_pair(row) == of_pair)
        return index_rows(wanted, lambda _: 0).get(0)

    def _condition(self, row: Row) -> str:
        """A condition's name, which a row may give by its factor."""
        names = list(self._factors)
        column = next(filter(row.has, ("condition", "factor")), None)
        if column is None:
            if len(names) > 1:
                raise row.error(f"needs a condition column, with one of {', '.join(names)}")
            return names[0]
        cell = row.cells[column].lower()
        if cell in (*names, "sham"):
            return cell
        if cell[0].isdecimal():
            factor = row.number(column)
            if len(fitting := [name for name in names if self._factors[name] == factor]) == 1:
                return fitting[0]
        raise row.error(f"{column} is {row.cells[column]!r}; write one of {', '.join(names)}")


def from_text_outputs(context: ScoringContext, pair: VisitSet) -> Measurement:
    """From one file for the pair, or from one with a volume for each of its cases."""
    before, after = pair.cases
    if not context.has_output(before):
        row = volumes.read_output(context.output(pair))
        if volumes.is_of_pair(row):
            return volumes.measurement(row)
    rows = [volumes.read_output(context.output(case)) for case in (before, after)]
    for row in rows:
        if volumes.VOLUME not in row.cells:
            raise DataError(
                f"{row.path}: is the output for one image, so it needs a header line that says "
                f"{volumes.VOLUME}, with the volume below it"
            )
    return Measurement.of_volumes(*map(volumes.volume, rows))
