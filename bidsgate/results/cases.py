"""The record of what one experiment made from one scan."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import model_validator

from bidsgate.errors import NotCoveredCause
from bidsgate.results.base import Document, Matrix, NotCovered, Picture, Recipe, Record
from bidsgate.results.structures import ToolKind
from bidsgate.settings.channels import WITH_ANATOMY, anatomy_channel, truth_channel

CLEAN = "clean"
UNCORRUPTED = "uncorrupted"
NEVER_DISCARDED = (CLEAN, UNCORRUPTED)
"""Their images tell which world a tool's outputs are in, and a healthy twin alone cannot."""
EXTRA = "extra_input:"
"""Starts the key of such a file among a manifest's inputs."""


def digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()


class StoredFile(Record):
    path: str
    """Relative to the root of the truth dataset."""
    sha256: str

    @property
    def in_dataset(self) -> str:
        """Its path from its subject's folder on."""
        return self.path[self.path.index("sub-") :]


class StoredImage(StoredFile):
    """An image of a case, with the grid that its header states."""

    shape: tuple[int, ...]
    affine: Matrix
    sidecar: StoredFile


class Name(Record):
    """What patterns know of a scan or a case."""

    subject: str
    """As sub-01."""
    session: str | None = None
    """As ses-1."""
    base: str
    """Its first image's file name (the T1w's before the FLAIR's), less suffix and extension."""
    other_bases: tuple[str, ...] = ()
    """The same for its other images, where they differ."""
    datatype: str = "anat"
    """The folder of its truth, which is `anat` for all 3D images."""
    other_datatypes: tuple[str, ...] = ()
    """The other folders that its images lie in, such as `dwi`."""


class Case(Name):
    """A copy of a scan with a known change in it."""

    condition: str
    images: dict[str, StoredImage]
    """By channel; a run's echoes as echo-1_bold, in their order."""
    time_years: float | None = None
    companions: list[StoredFile] = []
    """Its other files in the cases dataset, such as events, anatomy and field maps."""
    extras: dict[str, StoredFile] = {}
    """The images of `--extra-input` by name, moved as the case was."""
    saturated_voxels: dict[str, int] = {}
    """By image, how many voxels the change took beyond what its type holds, if any."""

    @property
    def files(self) -> list[StoredFile]:
        """Those that make it a subject of a BIDS dataset."""
        images = self.images.values()
        return [*images, *(image.sidecar for image in images), *self.companions]

    def with_suffix(self, suffix: str) -> list[StoredFile]:
        """Its images of one channel, or else its other files of that BIDS suffix."""
        images = [each for key, each in self.images.items() if key.split("_")[-1] == suffix]
        endings = (f"_{suffix}.nii.gz", f"_{suffix}.nii", f"_{suffix}.tsv")
        return [*images] or [each for each in self.companions if each.path.endswith(endings)]

    @property
    def digest(self) -> str:
        images = sorted(self.images.items())
        parts = [f"{name}:{image.sha256}:{image.sidecar.sha256}" for name, image in images]
        return digest([*parts, *(each.sha256 for each in self.companions)])


def files_of(cases: Iterable[Case]) -> list[StoredFile]:
    """With their extra inputs."""
    return [file for case in cases for file in (*case.files, *case.extras.values())]


class VisitSet(Name):
    """Cases that a tool which compares visits gets together, earliest first."""

    kind: Literal["pair", "series"]
    condition: str
    cases: list[Case]
    is_control: bool = False
    """Whether it only shows that a tool which takes pairs reads them. It is in no figure."""

    @property
    def digest(self) -> str:
        return digest(f"{case.digest}:{case.time_years}" for case in self.cases)


class Offset(Record):
    """How far an image lay from the one that carries the truth."""

    matrix: Matrix
    """What was applied: from the image's world to the truth's."""
    shift_mm: float
    rotation_deg: float


class CaseManifest(Name, Document):
    """One experiment's cases from one source scan. It is written last, so `ready` means whole."""

    experiment: str
    status: Literal["started", "ready", "refused"]
    reason: str | None = None
    exit_code: int = 0
    """That of the refusal; 0 if the scan is `not_covered`, and other experiments have its cases."""
    not_covered: NotCoveredCause | None = None
    """Why it was refused, if the scan is sound but of a kind that the experiment is not for."""
    bidsgate_version: str
    generator_version: int
    settings: dict[str, Any]
    seed: int
    """This scan's own seed, from its name and `--seed`."""
    rank: int = 0
    """The scan's place in its dataset when its cases were first made."""
    inputs: dict[str, str] = {}
    """SHA-256 of the source's images by channel, and of other input files by option."""
    truth_channel: str = "FLAIR"
    """The image that carries the truth, and in whose world everything is scored."""
    anatomy_channel: str = "T1w"
    """The image that shows the anatomy best."""
    offsets: dict[str, Offset] = {}
    cases: list[Case] = []
    spare_cases: list[Case] = []
    """Others that are kept: of a larger budget, or chosen by a search for some tool's limits."""
    visit_sets: list[VisitSet] = []
    truth: dict[str, StoredFile] = {}
    """By the end of the file's name, as desc-lesions_dseg.nii.gz."""
    plan_checksum: float | None = None
    """The sum of log(1 + |x|) over the numbers in its truth records, in which each one tells."""
    discarded: bool = False
    """Whether the changed cases were deleted after the tool had run on them."""
    notes: list[str] = []
    """What a reader should know, such as a shortfall of lesions."""

    @model_validator(mode="before")
    @classmethod
    def _with_channels(cls, fields: Any) -> Any:
        """Manifests of releases before 3.0 name no channels, which follow from their images."""
        if not isinstance(fields, dict) or "truth_channel" in fields:
            return fields
        names = [name for name in WITH_ANATOMY if name in (fields.get("inputs") or ())]
        if not names:
            return fields
        return fields | {
            "truth_channel": truth_channel(names),
            "anatomy_channel": anatomy_channel(names),
        }

    @property
    def files(self) -> list[StoredFile]:
        return [*files_of(self.cases), *files_of(self.spare_cases), *self.truth.values()]

    @property
    def digest(self) -> str:
        return digest(case.digest for case in self.common_cases)

    @property
    def common_cases(self) -> list[Case]:
        """Those that every tool gets. While a tool is scored, `cases` may hold spare ones too."""
        spare = {case.base for case in self.spare_cases}
        return [case for case in self.cases if case.base not in spare]

    @property
    def recipe(self) -> Recipe | None:
        if self.plan_checksum is None:
            return None
        inputs = {key: each for key, each in self.inputs.items() if not key.startswith(EXTRA)}
        parts = [self.generator_version, self.seed, self.settings, inputs]
        made = digest([json.dumps(parts, sort_keys=True), *(c.base for c in self.common_cases)])
        return Recipe(digest=made, plan_checksum=self.plan_checksum)


class Gallery(Document):
    """Pictures of what was done to a scan, for its subject's page."""

    pictures: list[Picture]


class RememberedOptions(Document):
    """`code/bidsgate_options.json`: what the participant level passes on to the group level."""

    options: dict[str, dict[str, Any]] = {}
    """By the name of the tool that was run with them; under "" if none was."""
    tools: dict[str, dict[str, str]] = {}
    """By the same name, the digests of the options that say which tool it is."""
    tool_kinds: dict[str, dict[str, ToolKind]] = {}
    """By the same name, the kind of tool that was decided on for each way of reading its output."""


def not_covered_in(records: Iterable[CaseManifest]) -> list[NotCovered]:
    """The refusals of scans that their experiment does not cover."""
    return [
        NotCovered(
            subject=each.subject,
            scan=each.base,
            experiment=each.experiment,
            cause=each.not_covered,
            reason=each.reason or "",
        )
        for each in records
        if each.not_covered and each.status == "refused"
    ]
