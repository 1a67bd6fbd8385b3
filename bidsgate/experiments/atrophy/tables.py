"""One scan's measurements, from the table of `--volumes` or from the tool's text files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from bidsgate.engine.outputs import check_current
from bidsgate.engine.readers import TableReader
from bidsgate.errors import DataError, MissingInputError
from bidsgate.results.cases import Name, VisitSet
from bidsgate.results.structures import Structure
from bidsgate.storage import volumes
from bidsgate.storage.tables import Row, index_rows
from bidsgate.storage.volumes import Measurement

Table = tuple[Path, dict[str, Structure]]
Reading = Measurement | tuple[Table, Table]
"""A pair's change, or the volumes of its two cases."""


class Rows:
    """The rows of a table that belong to one scan."""

    def __init__(self, reader: TableReader, factors: Mapping[str, float]) -> None:
        self._reader, self._record, self._factors = reader, reader.context.record, factors

    def read(self, pair: VisitSet) -> Reading:
        path = self._reader.table.path
        check_current(self._reader.context.layout, path, pair)
        row = self._row(pair, pair.condition, of_pair=True)
        if row is not None:
            return volumes.measurement(row)
        before, after = (self._row(case, case.condition, of_pair=False) for case in pair.cases)
        if before is None or after is None:
            which = f"the condition {pair.condition} of " if len(self._factors) > 1 else ""
            absent = f"{which}{self._record.base}"
            if before or after:
                absent = pair.cases[after is None].base
            raise MissingInputError(f"{path}: has no row for {absent}; add one")
        return (path, volumes.volumes_of(before)), (path, volumes.volumes_of(after))

    def _row(self, unit: Name, condition: str, *, of_pair: bool) -> Row | None:
        """The row that names the unit itself, or else the source scan and the condition."""
        found: list[Row] = []
        if unit.subject != self._record.subject:
            found += filter(None, [self._reader.row(unit, of_pair=of_pair)])
        if of_pair or unit.session == self._record.session:
            of_source = self._reader.table.rows(self._record, self._reader.other_scans)
            wanted = (row for row in of_source if self._condition(row) == condition)
            found += (row for row in wanted if volumes.is_of_pair(row) == of_pair)
        return index_rows(found, lambda _: 0).get(0)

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
            fitting = [name for name in names if self._factors[name] == factor]
            if len(fitting) == 1:
                return fitting[0]
        raise row.error(f"{column} is {row.cells[column]!r}; write one of {', '.join(names)}")


def from_text_outputs(reader: TableReader, pair: VisitSet) -> Reading:
    """From one file for the pair, or from one with the volumes of each of its cases."""
    context = reader.context
    if not context.has_output(pair.cases[0]):
        change = volumes.read_change(context.output(pair))
        if change:
            return change
    if not any(map(context.has_output, pair.cases)):
        raise DataError(
            f"{context.output(pair)}: no header line has the columns {volumes.BEFORE} and "
            f"{volumes.AFTER}, or {volumes.CHANGE}; name them so, or write just the percent change"
        )
    before, after = ((path, volumes.read_volumes(path)) for path in map(context.output, pair.cases))
    return before, after
