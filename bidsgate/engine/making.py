"""Making one scan's cases: what is there is kept, and nothing is lost to a failure."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import bidsgate
from bidsgate.engine.registry import experiment, experiments
from bidsgate.engine.source import Source, scan_seed
from bidsgate.engine.workers import failure
from bidsgate.errors import BidsgateError, NotCoveredError, UnsuitableScanError
from bidsgate.imaging import Image
from bidsgate.results.base import Failure
from bidsgate.results.cases import (
    CLEAN,
    EXTRA,
    NEVER_DISCARDED,
    Case,
    CaseManifest,
    digest,
    files_of,
)
from bidsgate.settings.channels import anatomy_channel, truth_channel
from bidsgate.settings.common import Writing
from bidsgate.storage.case_store import CaseStore, ReplacementError, kept_files
from bidsgate.storage.cases import CaseWriter, Extra
from bidsgate.storage.files import sha256
from bidsgate.storage.layout import Layout, ScanFiles
from bidsgate.storage.patterns import Pattern, image_in
from bidsgate.storage.records import read_record

log = logging.getLogger("bidsgate")


@dataclass(frozen=True)
class Discarding:
    """For `--discard-cases`."""

    run: Callable[[Case, Mapping[str, Path]], None]
    """Launches the tool on a staged case, and deletes it."""
    is_done: Callable[[Case], bool]


@dataclass
class Making:
    """`settings` are by experiment, and `extra_inputs` patterns by name."""

    layout: Layout
    settings: Mapping[str, Any]
    writing: Writing
    extra_inputs: Mapping[str, str] = field(default_factory=dict)
    discarding: Discarding | None = None
    _patterns: dict[str, dict[str, Pattern]] = field(init=False)

    def __post_init__(self) -> None:
        extras = {EXTRA + k: Pattern(text, "extra_input") for k, text in self.extra_inputs.items()}
        self._patterns = {
            name: {key: Pattern(text, key) for key, text in each.patterns("source").items()}
            | extras
            for name, each in self.settings.items()
        }

    def experiments_of(self, files: ScanFiles) -> list[str]:
        return [name for name in self.settings if experiment(name).inputs.kind == files.inputs.kind]

    def discards(self, name: str) -> bool:
        return self.writing.discard_cases and experiment(name).footprint.discardable

    def would_keep(self, old: CaseManifest) -> bool:
        """Whether the settings ask for these cases, and perhaps for more."""
        if old.experiment not in self.settings:
            return False
        own, before = experiment(old.experiment), _with_defaults(old).settings
        now = self.settings[old.experiment].recorded()
        same = all(now[key] == before[key] for key in now.keys() - own.extendable)
        return same and old.generator_version == own.generator_version

    def prepare(self, files: ScanFiles) -> list[CaseManifest | Failure]:
        store = CaseStore(self.layout, files.name, self.writing.overwrite)
        results: list[CaseManifest | Failure] = []
        with self.layout.locked(files.name.base):
            store.clear_staging()
            if not self.writing.overwrite:
                files = _as_before(files, store)
            source, own_hashes = Source(files), cache(partial(_hashes, files))
            for name in self.experiments_of(files):
                try:
                    self._announce(files, store, results)
                    results.append(self._prepare(name, source, store, own_hashes()))
                except NotCoveredError as error:
                    results.append(self._not_covered(name, files, error))
                except Exception as error:
                    refusal = failure(files.name, name, "prepare", error)
                    results.append(refusal)
                    if not isinstance(error, ReplacementError):
                        self._record_refusal(refusal, files, store, own_hashes)
                finally:
                    store.clear_staging()
            return self._settle_not_covered(results, store)

    def _not_covered(self, name: str, files: ScanFiles, error: NotCoveredError) -> CaseManifest:
        refusal = {"status": "refused", "reason": str(error), "not_covered": error.cause}
        return self._blank(name, files).model_copy(update=refusal)

    def _settle_not_covered(
        self, results: Sequence[CaseManifest | Failure], store: CaseStore
    ) -> list[CaseManifest | Failure]:
        """Record the refusals of experiments that do not cover the scan.

        They are failures only if no other experiment has made cases of it.
        """
        has_cases = any(isinstance(each, CaseManifest) and each.cases for each in results)
        settled: list[CaseManifest | Failure] = []
        for each in results:
            if isinstance(each, Failure) or not each.not_covered:
                settled.append(each)
                continue
            if has_cases:
                record = each
                settled.append(each)
            else:
                error = NotCoveredError(each.reason or "", each.not_covered)
                record = each.model_copy(update={"exit_code": error.exit_code})
                settled.append(failure(each, each.experiment, "prepare", error))
            earlier = store.records().get(each.experiment)
            if earlier and earlier.cases:
                # Their files stay, and are no longer scored.
                refusal = ("status", "reason", "exit_code", "not_covered")
                record = earlier.model_copy(update={key: getattr(record, key) for key in refusal})
            _save_refusal(record, store)
        return settled

    def _announce(self, files: ScanFiles, store: CaseStore, done: Sized) -> None:
        """If this job is killed, the group level must still know what was to be made."""
        for name in self.experiments_of(files)[len(done) :]:
            if not self.layout.record(files.name, name).exists():
                store.save(self._blank(name, files))

    def _blank(self, name: str, files: ScanFiles) -> CaseManifest:
        return CaseManifest(
            **dict(files.name),
            experiment=name,
            status="started",
            bidsgate_version=bidsgate.__version__,
            generator_version=experiment(name).generator_version,
            settings=self.settings[name].recorded(),
            seed=scan_seed(files.name.base, self.settings[name].seed),
            rank=files.rank,
        )

    def _inputs(self, name: str, files: ScanFiles) -> dict[str, Path]:
        """The files that the options name for a scan."""
        found = {
            key: image_in(each.find(files.name), each.option, files.name.base)
            for key, each in self._patterns[name].items()
        }
        other_inputs = experiment(name).maker.other_inputs
        if other_inputs:
            found.update(other_inputs(self.settings[name], files))
        return found

    def _prepare(
        self, name: str, source: Source, store: CaseStore, own_hashes: Mapping[str, str]
    ) -> CaseManifest:
        """One experiment's cases of a scan. Those that are still as asked for are kept."""
        files = source.files
        _require_main(name, files)
        source.inputs = self._inputs(name, files)
        hashes = {**own_hashes, **{key: sha256(path) for key, path in source.inputs.items()}}
        record = self._blank(name, files).model_copy(update={"inputs": hashes})
        records = store.records()
        old = records[name] if name in records and records[name].cases else None
        changed: list[str] = []
        reusable: list[Case] = []
        if old:
            changed = store.changes(_with_defaults(old), record)
            if not changed and self._is_whole(old, store):
                return old
            extendable = experiment(name).extendable
            if any(key not in extendable and EXTRA not in key for key in changed):
                store.allow_replacing(old, changed)
            else:
                record = record.model_copy(update={"rank": old.rank})
                if _same_extras(old, hashes):
                    reusable = [*old.cases, *old.spare_cases]

        twins = [_twin(each, hashes, files) for each in records.values()]
        by_base = {case.base: case for case in (*twins, *reusable) if case}
        writer = self._writer(source, store, record, by_base)
        writer.spare = {case.base for case in old.spare_cases} if old else ()
        self._write(source, record, writer)
        record = self._finished(record, source, writer)
        if not self.writing.overwrite:
            asked = {case.base for case in record.cases}
            spare = [case for case in reusable if case.base not in asked]
            record = record.model_copy(update={"spare_cases": spare})

        staying = {case.digest for case in (*record.cases, *record.spare_cases)}
        if old and changed and not {case.digest for case in old.cases} <= staying:
            store.allow_replacing(old, changed)  # more or fewer cases may be asked for, not others
        try:
            store.commit(record, writer)
        except ReplacementError:
            if old is None:
                store.withdraw(name)
            raise
        store.withdraw_refused_visit(name)
        return record

    def _finished(self, record: CaseManifest, source: Source, writer: CaseWriter) -> CaseManifest:
        """The manifest, with what was written."""
        channels = writer.cases[0].images if writer.cases else source.files.paths
        written = {
            "status": "ready",
            "cases": writer.cases,
            "visit_sets": writer.visit_sets,
            "truth": writer.truth,
            "notes": writer.notes,
            "offsets": dict(source.offsets),
            "discarded": self.discards(record.experiment),
            "truth_channel": truth_channel(channels),
            "anatomy_channel": anatomy_channel(channels),
            "plan_checksum": round(writer.plan_checksum, 3),
        }
        return record.model_copy(update=written)

    def add_spare(
        self, source: Source, name: str, condition: str, write: Callable[[CaseWriter], None]
    ) -> Case:
        """A case beside those that the settings ask for. `write` makes it, if need be."""
        store = CaseStore(self.layout, source.files.name, self.writing.overwrite)
        with self.layout.locked(source.files.name.base):
            record = read_record(self.layout.record(source.files.name, name), CaseManifest)
            spare = {case.base: case for case in record.spare_cases}
            source.inputs = self._inputs(name, source.files)
            try:
                writer = self._writer(source, store, record, spare)
                if not writer.keep(condition):
                    write(writer)
                    spare[writer.cases[0].base] = writer.cases[0]
                    update = {"spare_cases": [spare[base] for base in sorted(spare)]}
                    store.commit(record.model_copy(update=update), writer)
            finally:
                store.clear_staging()
        return writer.cases[0]

    def _write(self, source: Source, record: CaseManifest, writer: CaseWriter) -> None:
        name = record.experiment
        experiment(name).maker.prepare(source, self.settings[name], writer)
        for channel, reason in source.left_out.items():
            if not any(channel in case.images for case in writer.cases):
                writer.notes.append(f"The {channel} is left out: {reason}.")
                log.warning("%s: %s", record.base, writer.notes[-1])
        writer.finish()

    def _writer(
        self, source: Source, store: CaseStore, record: CaseManifest, earlier: Mapping[str, Case]
    ) -> CaseWriter:
        """For the cases of `record`. It also gives `source` their seed and rank."""
        name = record.experiment
        discarding = self.discarding if self.discards(name) else None

        def usable(base: str) -> Case | None:
            case = earlier.get(base)
            if case is None:
                return None
            if discarding and case.condition not in NEVER_DISCARDED:
                is_usable = discarding.is_done(case)
            else:
                is_usable = store.is_intact(files_of([case]))
            return case if is_usable else None

        source.seed, source.hashes, source.offsets = record.seed, record.inputs, {}
        source.files = replace(source.files, rank=record.rank)
        extras = {
            key: Extra(source.inputs[EXTRA + key], partial(_placed, source, EXTRA + key))
            for key in self.extra_inputs
        }
        store.start_staging()
        writer = CaseWriter(self.layout, source.files, name, store.staging, extras, usable)
        writer.on_case = discarding.run if discarding else None
        return writer

    def _is_whole(self, old: CaseManifest, store: CaseStore) -> bool:
        """Discarded cases are made again unless the tool has been run on all of them."""
        if old.discarded and not (self.discarding and all(map(self.discarding.is_done, old.cases))):
            return False
        return old.status == "ready" and store.is_intact(kept_files(old))

    def _record_refusal(
        self,
        refusal: Failure,
        files: ScanFiles,
        store: CaseStore,
        own_hashes: Callable[[], Mapping[str, str]],
    ) -> None:
        """Save a refusal, unless the scan has earlier cases that are still good.

        A failure, such as a mistyped option, never deletes cases. But if their source has changed
        and they were to be replaced, they are marked as refused, and so no longer scored.
        """
        record = store.records().get(refusal.experiment)
        if record and record.cases:
            try:
                same_source = own_hashes().items() <= record.inputs.items()
            except BidsgateError:
                same_source = False
            if same_source or not self.writing.overwrite:
                return
        else:
            record = self._blank(refusal.experiment, files)
        update = {"status": "refused", "reason": refusal.reason, "exit_code": refusal.exit_code}
        _save_refusal(record.model_copy(update=update | {"not_covered": None}), store)


def _save_refusal(record: CaseManifest, store: CaseStore) -> None:
    try:
        store.save(record)
    except BidsgateError as error:
        log.warning("%s", error)


def _as_before(files: ScanFiles, store: CaseStore) -> ScanFiles:
    """The scan without the spare channels that its earlier cases lack, so that they are kept."""
    earlier = {key for record in store.records().values() if record.cases for key in record.inputs}
    unused = [name for name in files.inputs.spare if name in files.paths and name not in earlier]
    if not earlier or not unused:
        return files
    return files.only(files.paths.keys() - unused)


def _require_main(name: str, files: ScanFiles) -> None:
    """A visit can be a scan for one experiment of a run, and lack what another needs."""
    inputs = experiment(name).inputs
    if inputs.main and not {inputs.channel(key).name for key in files.paths} & set(inputs.main):
        raise UnsuitableScanError(
            f"has no {' or '.join(inputs.main)}, which {name} needs; leave {name} out of "
            "--experiments, or this scan out of the run"
        )


def _placed(source: Source, key: str) -> Image:
    found = source.segmentation(key)
    assert found
    return found.values


def _hashes(files: ScanFiles) -> dict[str, str]:
    if files.problem:
        raise files.problem
    hashes = {key: sha256(path) for key, path in files.paths.items()}
    if any(files.metadata.values()):
        hashes["metadata"] = digest([json.dumps(files.metadata, sort_keys=True)])
    if files.companions:
        parts = [(p.name, sha256(p), metadata) for p, metadata in sorted(files.companions.items())]
        hashes["companions"] = digest([json.dumps(parts, sort_keys=True)])
    return hashes


def _with_defaults(old: CaseManifest) -> CaseManifest:
    """An option that a later release added was at its default when older cases were made."""
    defaults = experiment(old.experiment).settings().recorded()
    return old.model_copy(update={"settings": defaults | old.settings})


def _same_extras(old: CaseManifest, hashes: Mapping[str, str]) -> bool:
    return all(old.inputs.get(k) == each for k, each in hashes.items() if k.startswith(EXTRA))


def _twin(other: CaseManifest, hashes: Mapping[str, str], files: ScanFiles) -> Case | None:
    """Another experiment's clean twin, if it is of the same files."""
    installed = experiments().get(other.experiment)
    if installed is None or other.generator_version != installed.generator_version:
        return None  # an earlier release wrote twins in another way
    twin = next((case for case in other.cases if case.condition == CLEAN), None)
    if twin is None or not _same_extras(other, hashes):
        return None
    keys = [*twin.images, *files.paths, "metadata", "companions"]
    if any(other.inputs.get(key) != hashes.get(key) for key in keys):
        return None
    return twin
