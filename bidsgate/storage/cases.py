"""Writing one experiment's cases and truth for one scan into a hidden staging folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from bidsgate.imaging import Image, Scan
from bidsgate.results.base import Picture, Record
from bidsgate.results.cases import CLEAN, Case, Gallery, Name, StoredFile, StoredImage, VisitSet
from bidsgate.storage.images import write_image, write_values
from bidsgate.storage.layout import Layout, ScanFiles, folder_of
from bidsgate.storage.records import write_json, write_record
from bidsgate.storage.tables import write_table

# The same words in every case, the clean twin included, so that they give nothing away.
ALTERED = "Altered by bidsgate to test software; not for clinical or scientific use."
# They point at files that a case does not have, and validators follow them.
_LINKS = ("IntendedFor", "B0FieldSource", "B0FieldIdentifier", "Sources", "RawSources")


@dataclass
class CaseWriter:
    """What an experiment's `prepare` writes through. Nothing is visible until it has returned."""

    layout: Layout
    source: ScanFiles
    experiment: str
    staging: Path
    on_case: Callable[[Case, Mapping[str, Path]], None] | None = None
    cases: list[Case] = field(default_factory=list)
    visit_sets: list[VisitSet] = field(default_factory=list)
    truth: dict[str, StoredFile] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)

    def twin(self, scan: Scan) -> None:
        """Write the untouched scan as the clean twin, where the layout has one."""
        if self.layout.main_condition is None:
            self.case(CLEAN, scan)

    def case(
        self,
        condition: str,
        scan: Scan,
        visit: str | None = None,
        time_years: float | None = None,
        *,
        move: Callable[[Image], Image] | None = None,
    ) -> Case:
        """Write a case; with `visit` (as v0), as that `ses-` of the condition's subject.

        A change that moves the anatomy gives `move`, which does the same to a label map in the
        aligned scan's world and leaves it on its grid.
        """
        bases = {
            modality: self.layout.case_base(self.source.bases[modality], condition, visit)
            for modality in scan.images
        }
        name = name_of(bases[scan.structural_modality], bases.values())
        folder = self.layout.cases / folder_of(name)
        images = {
            modality: self._case_image(folder / f"{bases[modality]}_{modality}", modality, image)
            for modality, image in scan.images.items()
        }
        case = Case(**dict(name), condition=condition, images=images, time_years=time_years)
        self.cases.append(case)
        if self.on_case:
            self.on_case(case, {modality: self.staged(file) for modality, file in images.items()})
        return case

    def visit_set(
        self, kind: Literal["pair", "series"], condition: str, cases: Sequence[Case]
    ) -> None:
        """Say that a tool which compares visits gets these cases together, earliest first."""
        last = cases[-1]
        sessions = last.subject == cases[0].subject
        base = last.base.replace(f"_{last.session}", "") if sessions else last.base
        name = name_of(base, [])
        self.visit_sets.append(
            VisitSet(**dict(name), kind=kind, condition=condition, cases=list(cases))
        )

    def truth_image(self, desc: str, suffix: str, image: Image) -> None:
        """Write `<base>_desc-<desc>_<suffix>.nii.gz`; the suffix is dseg, mask or jacobian."""
        self._truth(f"desc-{desc}_{suffix}.nii.gz", lambda path: write_values(path, image))

    def truth_record(self, desc: str, suffix: str, record: Record) -> None:
        """Write an image's sidecar or, with the suffix `truth`, a record that stands alone."""
        self._truth(f"desc-{desc}_{suffix}.json", lambda path: write_record(path, record))

    def truth_table(
        self, desc: str, suffix: str, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]
    ) -> None:
        """Write a TSV. That of a dseg needs the columns `index` and `name`."""
        self._truth(f"desc-{desc}_{suffix}.tsv", lambda path: write_table(path, columns, rows))

    def finish(self) -> None:
        if self.pictures:
            self.truth_record(self.experiment, "gallery", Gallery(pictures=self.pictures))

    def staged(self, file: StoredFile) -> Path:
        return self._staged(self.layout.root / file.path)

    def _staged(self, target: Path) -> Path:
        return self.staging / os.path.relpath(target, self.layout.top)

    def _store(self, target: Path, write: Callable[[Path], str]) -> StoredFile:
        path = Path(os.path.relpath(target, self.layout.root)).as_posix()
        return StoredFile(path=path, sha256=write(self._staged(target)))

    def _truth(self, ending: str, write: Callable[[Path], str]) -> None:
        self.truth[ending] = self._store(self.layout.truth_file(self.source.name, ending), write)

    def _case_image(self, stem: Path, modality: str, image: Image) -> StoredImage:
        inherited = self.source.metadata.get(modality, {})
        metadata = {key: value for key, value in inherited.items() if key not in _LINKS}
        metadata["BidsgateNote"] = ALTERED
        grid = (image.header or image).grid
        return StoredImage(
            **dict(self._store(Path(f"{stem}.nii.gz"), lambda path: write_image(path, image))),
            sidecar=self._store(Path(f"{stem}.json"), lambda path: write_json(path, metadata)),
            shape=grid.shape,
            affine=grid.affine.tolist(),
        )


def name_of(base: str, all_bases: Iterable[str]) -> Name:
    subject, *rest = base.split("_")
    session = rest[0] if rest and rest[0].startswith("ses-") else None
    others = tuple(sorted(set(all_bases) - {base}))
    return Name(subject=subject, session=session, base=base, other_bases=others)
