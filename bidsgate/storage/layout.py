"""Where cases, truth, predictions and cards lie, and what they are called."""

from __future__ import annotations

import errno
import fcntl
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from bidsgate.errors import CannotCreateError
from bidsgate.results.cases import Name
from bidsgate.settings.inputs import ANATOMICAL, Inputs
from bidsgate.storage.files import file_stem, writing


@dataclass(frozen=True)
class ScanFiles:
    """A source scan: its images and their inherited metadata, by channel (or as echo-1_bold).

    `problem` says why a visit that was found cannot be used.
    """

    name: Name
    paths: Mapping[str, Path]
    bases: Mapping[str, str]
    metadata: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    problem: Exception | None = None
    inputs: Inputs = ANATOMICAL
    companions: Mapping[Path, Mapping[str, Any]] = field(default_factory=dict)
    """The images that go with each case as they are, and their metadata."""
    one_of_several: bool = False
    """Whether it is one of its subject's runs, whose cases are each a subject of their own."""
    rank: int = 0
    """Its place in the whole dataset, whichever scans this job was asked for."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Why each of the spare channels that cannot be used is missing."""

    def only(self, names: Collection[str]) -> ScanFiles:
        """The scan with just these of its channels."""
        kept = [name for name in self.paths if name in names]
        bases = {self.bases[name] for name in kept} - {self.name.base}
        datatypes = {self.inputs.channel(name).datatype for name in kept} - {self.name.datatype}
        others = {"other_bases": tuple(sorted(bases)), "other_datatypes": tuple(sorted(datatypes))}
        return replace(
            self,
            name=self.name.model_copy(update=others),
            paths={name: self.paths[name] for name in kept},
            bases={name: self.bases[name] for name in kept},
            metadata={name: each for name, each in self.metadata.items() if name in kept},
        )

    @classmethod
    def loose(cls, paths: Mapping[str, Path], subject: str = "sub-01") -> ScanFiles:
        """Images that are not in a BIDS dataset."""
        return cls(Name(subject=subject, base=subject), paths, dict.fromkeys(paths, subject))


def folder_of(name: Name) -> Path:
    return Path(name.subject, name.session or "", name.datatype)


@dataclass(frozen=True)
class Layout:
    """An output folder. `root` is the derivative dataset with the truth; `cases` is raw BIDS."""

    top: Path
    root: Path
    cases: Path
    main_condition: str | None = None
    """The condition that keeps the source's names. Such a layout holds no clean twin."""

    @classmethod
    def app(cls, output: Path) -> Layout:
        """The BIDS App's output."""
        return cls(output, output, output / "sourcedata" / "cases")

    @classmethod
    def injected(cls, output: Path, main_condition: str | None = None) -> Layout:
        """The output of `inject-lesions` and `inject-atrophy`."""
        return cls(output, output / "derivatives" / "bidsgate", output, main_condition)

    @classmethod
    def existing(cls, output: Path) -> Layout:
        """Whichever of the two a folder holds."""
        injected = cls.injected(output)
        if injected.root.is_dir() and not cls.app(output).cases.is_dir():
            return injected
        return cls.app(output)

    @property
    def private(self) -> Path:
        """Locks, half-written cases and kept scores. It may be deleted when no job runs."""
        return self.root / ".bidsgate"

    @property
    def options(self) -> Path:
        return self.root / "code" / "bidsgate_options.json"

    def pipeline(self, name: str) -> Path:
        """The predictions and logs of a tool that bidsgate runs."""
        return self.top / "derivatives" / file_stem(name)

    def truth_file(self, name: Name, ending: str) -> Path:
        return self.root / folder_of(name) / f"{name.base}_{ending}"

    def record(self, name: Name, experiment: str) -> Path:
        return self.truth_file(name, f"desc-{experiment}_cases.json")

    def records(self, subject: str = "sub-*", base: str = "*") -> list[Path]:
        ending = f"*/{base}_desc-*_cases.json"
        found = (self.root.glob(f"{subject}/{visit}{ending}") for visit in ("", "ses-*/"))
        return sorted(path for paths in found for path in paths)

    def subject_page(self, subject: str) -> Path:
        return self.root / f"{subject}.html"

    def result(self, pipeline: str, ending: str) -> Path:
        """A group-level file, such as `segcard.html`."""
        return self.root / f"{file_stem(pipeline)}_{ending}"

    def case_base(self, source_base: str, condition: str, visit: str | None = None) -> str:
        """A source's base name in a case. With a visit, the source's own moves into the subject."""
        subject, session, rest = re.findall(r"^(sub-[^_]+)(?:_ses-([^_]+))?(.*)$", source_base)[0]
        if visit is not None:
            moved = f"ses{session}" if session else ""
            return f"{subject}{moved}x{condition}_ses-{visit}{rest}"
        if condition == self.main_condition:
            return source_base
        return f"{subject}x{condition}{source_base[len(subject) :]}"

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Wait until no other job or thread works on the thing of this name."""
        path = self.private / "locks" / file_stem(name)
        with writing(self.root):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("a")
        with file:
            _lock(file, self.top)
            yield


def _lock(file: IO[str], top: Path) -> None:
    """The kernel ends this lock with its process. A marker file would outlive a killed job."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    except OSError as error:
        raise CannotCreateError(
            f"{top}: its file system cannot lock files ({errno.errorcode.get(error.errno or 0)}); "
            "choose another, or have it mounted with the flock option"
        ) from error
