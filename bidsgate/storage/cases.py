"""Writing one experiment's cases and truth for one scan into a hidden staging folder."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import nibabel as nib

from bidsgate.imaging import Grid, Image, Scan
from bidsgate.parallel import thread_map
from bidsgate.results.base import Picture, Record
from bidsgate.results.cases import CLEAN, Case, Gallery, Name, StoredFile, StoredImage, VisitSet
from bidsgate.storage.companions import place_in_case
from bidsgate.storage.datasets import ALTERED
from bidsgate.storage.files import copy
from bidsgate.storage.images import copy_image, strip_extension, write_image, write_values
from bidsgate.storage.layout import Layout, ScanFiles, folder_of
from bidsgate.storage.names import name_of
from bidsgate.storage.records import write_json, write_record
from bidsgate.storage.sidecars import links
from bidsgate.storage.tables import write_table

Write = Callable[[Path], str]
"""Writes a file, and returns its SHA-256."""
Move = Callable[[Image], Image]
Table = tuple[Sequence[str], Iterable[Mapping[str, Any]]]

# They point at files that a case may not have, and validators follow them.
_LINKS = ("IntendedFor", "Sources", "RawSources")
_FIELD_MAP_LINKS = ("B0FieldSource", "B0FieldIdentifier")


@dataclass(frozen=True)
class Extra:
    """A file of `--extra-input`. `image` reads it into the aligned scan's world."""

    path: Path
    image: Callable[[], Image]


@dataclass
class CaseWriter:
    """What an experiment's `prepare` writes through. Nothing is visible until it has returned."""

    layout: Layout
    source: ScanFiles
    experiment: str
    staging: Path
    extras: Mapping[str, Extra] = field(default_factory=dict)
    earlier: Callable[[str], Case | None] = lambda base: None
    spare: Collection[str] = ()
    """The base names of those earlier cases that were not asked for the last time."""
    on_case: Callable[[Case, Mapping[str, Path]], None] | None = None
    cases: list[Case] = field(default_factory=list)
    visit_sets: list[VisitSet] = field(default_factory=list)
    truth: dict[str, StoredFile] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    plan_checksum: float = 0.0

    def twin(self, scan: Scan) -> None:
        """Write the source's very numbers as the clean twin, where the layout has one."""
        if self.layout.main_condition is None and not self.keep(CLEAN):
            images = {key: partial(copy_image, self.source.paths[key]) for key in scan.images}
            self.case_of_files(CLEAN, images, grids=_stated_grids(scan))

    def keep(self, condition: str, visit: str | None = None) -> Case | None:
        """Take over a case that is there already, so that it need not be rendered again."""
        case = self.earlier(self._name(condition, visit).base)
        if case:
            self.cases.append(case)
        return case

    def case(
        self,
        condition: str,
        scan: Scan,
        visit: str | None = None,
        time_years: float | None = None,
        *,
        move: Move | None = None,
    ) -> Case:
        """Write a case; with `visit` (as v0), as that `ses-` of the condition's subject.

        A change that moves the anatomy gives `move`, which does the same to a label map in the
        aligned scan's world and leaves it on its grid.
        """
        images = {key: partial(write_image, image=image) for key, image in scan.images.items()}
        case = self.case_of_files(
            condition,
            images,
            visit=visit,
            time_years=time_years,
            move=move,
            grids=_stated_grids(scan),
        )
        self.cases[-1] = case = case.model_copy(update={"saturated_voxels": _saturated(scan)})
        return case

    def case_of_files(
        self,
        condition: str,
        images: Mapping[str, Path | Write],
        tables: Mapping[str, Table] | None = None,
        *,
        visit: str | None = None,
        time_years: float | None = None,
        move: Move | None = None,
        grids: Mapping[str, Grid] | None = None,
    ) -> Case:
        """A case of any datatype, with the scan's companions.

        `images` has the keys of the source's: each a file to copy, or what writes a `.nii.gz`.
        `tables` are by suffix, as events. Without `grids`, they are read from the headers.
        """
        name, source = self._name(condition, visit), self.source
        folder = self.layout.cases / folder_of(name)
        targets: dict[Path, Path] = {}
        writers: dict[str, Write] = {}
        own: dict[str, Path] = {}
        for key, image in images.items():
            channel = source.inputs.channel(key)
            stem = f"{self._base(source.bases[key], condition, visit)}_{channel.suffix}"
            extension = _extension(image) if isinstance(image, Path) else ".nii.gz"
            own[key] = folder.with_name(channel.datatype) / f"{stem}{extension}"
            targets[source.paths[key]] = own[key]
            writers[key] = partial(copy, image) if isinstance(image, Path) else image
        for path in source.companions:
            datatype, base, suffix = place_in_case(source, path)
            base = self._base(base, condition, visit)
            within = self.layout.cases / folder_of(name_of(base, (), datatype))
            targets[path] = within / f"{base}_{suffix}{_extension(path)}"
        renamed = {old.name: new.relative_to(self.layout.cases) for old, new in targets.items()}
        stored = {}
        threads = None if grids else 1  # each writer of a series holds all of it
        files = thread_map(lambda key: self._store(own[key], writers[key]), writers, threads)
        for (key, target), file in zip(own.items(), files, strict=True):
            grid: Any = grids[key] if grids else nib.load(self.staged(file))
            sidecar = self._sidecar(target, source.metadata.get(key, {}), renamed)
            stored[key] = StoredImage(
                **dict(file), sidecar=sidecar, shape=grid.shape, affine=grid.affine.tolist()
            )
        companions = []
        for path, metadata in source.companions.items():
            companions.append(self._store(targets[path], partial(copy, path)))
            companions.append(self._sidecar(targets[path], metadata, renamed))
        for suffix, (columns, rows) in (tables or {}).items():
            write = partial(write_table, columns=columns, rows=rows)
            companions.append(self._store(folder / f"{name.base}_{suffix}.tsv", write))
        case = Case(
            **dict(name),
            condition=condition,
            images=stored,
            time_years=time_years,
            companions=companions,
            extras={key: self._extra(name, key, each, move) for key, each in self.extras.items()},
        )
        self.cases.append(case)
        if self.on_case:
            self.on_case(case, {key: self.staged(file) for key, file in stored.items()})
        return case

    def visit_set(
        self, kind: Literal["pair", "series"], condition: str, cases: Sequence[Case]
    ) -> None:
        """Say that a tool which compares visits gets these cases together, earliest first."""
        last = cases[-1]
        sessions = last.subject == cases[0].subject
        base = last.base.replace(f"_{last.session}", "") if sessions else last.base
        name = name_of(base, (), last.datatype)
        self.visit_sets.append(
            VisitSet(**dict(name), kind=kind, condition=condition, cases=list(cases))
        )

    def control_pair(self, condition: str, cases: Sequence[Case]) -> None:
        """A further pair of the same cases, which only a tool that takes pairs is run on."""
        name = dict(self._name(condition, None))
        self.visit_sets.append(
            VisitSet(**name, kind="pair", condition=condition, cases=list(cases), is_control=True)
        )

    def truth_image(self, desc: str, suffix: str, image: Image) -> None:
        """Write `<base>_desc-<desc>_<suffix>.nii.gz`; the suffix is dseg, mask or jacobian."""
        self._truth(f"desc-{desc}_{suffix}.nii.gz", lambda path: write_values(path, image))

    def truth_record(self, desc: str, suffix: str, record: Record) -> None:
        """Write an image's sidecar or, with the suffix `truth`, a record that stands alone."""
        numbers: list[str] = []
        json.loads(record.model_dump_json(), parse_float=numbers.append, parse_int=numbers.append)
        self.plan_checksum += sum(math.log1p(abs(float(each))) for each in numbers)
        self._truth(f"desc-{desc}_{suffix}.json", lambda path: write_record(path, record))

    def truth_table(
        self, desc: str, suffix: str, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]
    ) -> None:
        """Write a TSV. That of a dseg needs the columns `index` and `name`."""
        self._truth(f"desc-{desc}_{suffix}.tsv", lambda path: write_table(path, columns, rows))

    def finish(self) -> None:
        saturated = [
            f"{case.condition} ({voxels:,} voxels of the {key})"
            for case in self.cases
            for key, voxels in case.saturated_voxels.items()
        ]
        if saturated:
            self.notes.append(
                "Some values stop at the limit of the scan's data type, and so have less contrast "
                f"than is stated: {', '.join(saturated)}."
            )
        if self.pictures:
            write = partial(write_record, record=Gallery(pictures=self.pictures))
            self._truth(f"desc-{self.experiment}_gallery.json", write)

    def staged(self, file: StoredFile) -> Path:
        return self._staged(self.layout.root / file.path)

    def _staged(self, target: Path) -> Path:
        return self.staging / os.path.relpath(target, self.layout.top)

    def _base(self, source_base: str, condition: str, visit: str | None) -> str:
        name = self.source.name
        if self.source.one_of_several:  # or a BIDS App would average it with the other runs
            run = re.sub(r"[_-]", "", name.base.removeprefix(name.subject))
            source_base = source_base.replace(name.subject, name.subject + run, 1)
        return self.layout.case_base(source_base, condition, visit)

    def _name(self, condition: str, visit: str | None) -> Name:
        name = self.source.name
        base, *others = (
            self._base(b, condition, visit) for b in (name.base, *self.source.bases.values())
        )
        case = name_of(base, others, name.datatype)
        return case.model_copy(update={"other_datatypes": name.other_datatypes})

    def _store(self, target: Path, write: Write) -> StoredFile:
        path = Path(os.path.relpath(target, self.layout.root)).as_posix()
        return StoredFile(path=path, sha256=write(self._staged(target)))

    def _truth(self, ending: str, write: Write) -> None:
        self.truth[ending] = self._store(self.layout.truth_file(self.source.name, ending), write)

    def _sidecar(
        self, image: Path, inherited: Mapping[str, Any], renamed: Mapping[str, Path]
    ) -> StoredFile:
        """The source's metadata, with its links led to the case's own files or else dropped."""
        dropped = _LINKS if self.source.companions else _LINKS + _FIELD_MAP_LINKS
        metadata = {key: value for key, value in inherited.items() if key not in dropped}
        intended = []
        for link in links(inherited, "IntendedFor"):
            new = renamed.get(Path(link).name)
            if new is None:
                continue
            if link.startswith("bids:"):
                intended.append(f"bids::{new.as_posix()}")
            else:
                intended.append("/".join(new.parts[1:]))  # relative to the subject's folder
        if intended and self.source.companions:
            metadata["IntendedFor"] = intended
        metadata["BidsgateNote"] = ALTERED
        target = image.with_name(f"{strip_extension(image.name)}.json")
        return self._store(target, lambda path: write_json(path, metadata))

    def _extra(self, name: Name, key: str, extra: Extra, move: Move | None) -> StoredFile:
        stem = self.layout.cases / "derivatives" / "inputs" / folder_of(name) / f"{name.base}_{key}"
        if move and strip_extension(extra.path.name) is not None:
            moved = move(extra.image())
            return self._store(Path(f"{stem}.nii.gz"), lambda path: write_values(path, moved))
        return self._store(Path(f"{stem}{_extension(extra.path)}"), partial(copy, extra.path))


def _stated_grids(scan: Scan) -> dict[str, Grid]:
    return {key: (image.header or image).grid for key, image in scan.images.items()}


def _saturated(scan: Scan) -> dict[str, int]:
    counts = {
        key: image.header.encoding.saturated_voxels(image)
        for key, image in scan.images.items()
        if image.header
    }
    return {key: voxels for key, voxels in counts.items() if voxels}


def _extension(path: Path) -> str:
    stem = strip_extension(path.name)
    return path.suffix if stem is None else path.name[len(stem) :].lower()
