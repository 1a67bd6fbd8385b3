"""One scan's records, and moving staged cases into place without losing or mixing any."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bidsgate.errors import BidsgateError, CannotCreateError
from bidsgate.results.cases import EXTRA, NEVER_DISCARDED, CaseManifest, Name, StoredFile, files_of
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.files import file_stem, sha256, sweep, write_text, writing
from bidsgate.storage.history import note_made
from bidsgate.storage.layout import Layout
from bidsgate.storage.names import name_of
from bidsgate.storage.records import read_record, write_record

_STARTED = "started"
_OVERWRITE = "choose another output folder, or pass --overwrite"


class ReplacementError(CannotCreateError):
    """Going on would replace files that were made differently, or by someone else."""


@dataclass(frozen=True)
class CaseStore:
    """The caller holds `layout.locked(name.base)`."""

    layout: Layout
    name: Name
    overwrite: bool

    @property
    def staging(self) -> Path:
        return self.layout.private / "staging" / file_stem(self.name.base)

    def start_staging(self) -> None:
        """Take the time from the file system, whose clock will stamp the predictions too."""
        write_text(self.staging / _STARTED, "")

    def clear_staging(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        sweep(self.layout.truth_file(self.name, "").parent, f"{self.name.base}_desc-*")

    def records(self) -> dict[str, CaseManifest]:
        """By experiment. One that cannot be read counts as absent, and is written again."""
        found = {}
        for path in self.layout.truth_file(self.name, "").parent.glob(
            self.layout.record(self.name, "*").name
        ):
            with suppress(BidsgateError):
                record = read_record(path, CaseManifest)
                found[record.experiment] = record
        return found

    def save(self, record: CaseManifest) -> None:
        write_record(self.layout.record(self.name, record.experiment), record)

    def withdraw(self, experiment: str) -> None:
        self.layout.record(self.name, experiment).unlink(missing_ok=True)

    def withdraw_refused_visit(self, experiment: str) -> None:
        """Forget a refusal of the whole visit, such as an ambiguity that has since been settled."""
        subject, session = self.name.subject, self.name.session
        for visit in {None, session}:
            whole = name_of("_".join(filter(None, (subject, visit))), (), self.name.datatype)
            other = CaseStore(self.layout, whole, self.overwrite)
            record = other.records().get(experiment) if whole.base != self.name.base else None
            if record and record.status == "refused" and not record.cases:
                other.withdraw(experiment)

    def changes(self, old: CaseManifest, new: CaseManifest) -> list[str]:
        """The settings and inputs in which two manifests differ."""
        before, after = _recipe(old), _recipe(new)
        asked = [key for key in before | after if key in after or not key.startswith(EXTRA)]
        return sorted(key for key in asked if before.get(key) != after.get(key))

    def allow_replacing(self, old: CaseManifest, changed: Sequence[str]) -> None:
        if not self.overwrite:
            raise ReplacementError(
                f"{self.layout.top} holds {old.experiment} cases of {old.base} that were made "
                f"with another {', '.join(changed)}; {_OVERWRITE}"
            )

    def is_intact(self, files: Iterable[StoredFile]) -> bool:
        try:
            return all(sha256(self._path(file)) == file.sha256 for file in files)
        except BidsgateError:
            return False

    def commit(self, record: CaseManifest, writer: CaseWriter) -> None:
        """Put a record, and its staged files, in the place of the experiment's earlier ones."""
        records = self.records()
        new = {file.path: file for file in record.files}
        replaced = [
            old
            for old in records.values()
            if old.experiment == record.experiment
            or any(new.get(file.path, file).sha256 != file.sha256 for file in old.files)
        ]
        others = [old for old in replaced if old.experiment != record.experiment]
        if others and not self.overwrite:
            raise ReplacementError(
                f"the {others[0].experiment} cases of {record.base} in {self.layout.top} would be "
                f"replaced; {_OVERWRITE}"
            )
        known = {file.path for old in records.values() for file in old.files}
        for file in new.values():
            path = self._path(file)
            if file.path not in known and os.path.lexists(path) and sha256(path) != file.sha256:
                raise ReplacementError(f"{path} is not known as bidsgate's; move it away first")
        staying = {f.path for old in records.values() if old not in replaced for f in old.files}
        on_disk = [*kept_files(record), *files_of(record.spare_cases)]
        staying |= {file.path for file in on_disk}
        before = {c.base: c for old in records.values() for c in (*old.cases, *old.spare_cases)}
        with writing(self.layout.top):
            for old in replaced:
                self._retire(old, record, staying)
            started_ns = (self.staging / _STARTED).stat().st_mtime_ns
            for case in (*record.cases, *record.spare_cases):
                note_made(self.layout, case, before.get(case.base), started_ns)
            # Named before they are moved, so that a rerun knows these files as its own.
            self.save(record.model_copy(update={"status": "started"}))
            self._move_in(writer, on_disk)
            self.save(record)

    def _retire(self, old: CaseManifest, new: CaseManifest, staying: set[str]) -> None:
        self.save(old.model_copy(update={"status": "started"}))
        for file in old.files:
            if file.path not in staying:
                self._path(file).unlink(missing_ok=True)
                with suppress(OSError):  # other files remain there
                    os.removedirs(self._path(file).parent)
        if old.experiment != new.experiment:
            self.withdraw(old.experiment)

    def _move_in(self, writer: CaseWriter, files: Iterable[StoredFile]) -> None:
        for file in files:
            staged, target = writer.staged(file), self._path(file)
            if not staged.exists():  # it was kept, or went with its folder
                continue
            target.parent.parent.mkdir(parents=True, exist_ok=True)
            try:
                staged.parent.rename(target.parent)  # a new case appears whole
            except OSError:
                target.parent.mkdir(exist_ok=True)
                staged.replace(target)

    def _path(self, file: StoredFile) -> Path:
        path = Path(os.path.normpath(self.layout.root.absolute() / file.path))
        if not path.is_relative_to(os.path.normpath(self.layout.top.absolute())):
            raise ReplacementError(f"a record of {self.name.base} names {path}, outside the output")
        return path


def kept_files(record: CaseManifest) -> list[StoredFile]:
    """A record's files, less those of discarded and of spare cases."""
    cases = record.cases
    if record.discarded:
        cases = [case for case in cases if case.condition in NEVER_DISCARDED]
    return [*files_of(cases), *record.truth.values()]


def _recipe(record: CaseManifest) -> dict[str, object]:
    inputs = {f"{name} file": digest for name, digest in record.inputs.items()}
    return {"version of the generator": record.generator_version, **record.settings, **inputs}
