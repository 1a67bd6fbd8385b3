"""What all records share."""

from numbers import Real
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    Literal,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from pydantic import BaseModel, ConfigDict, Field, model_validator

from bidsgate.errors import NotCoveredCause
from bidsgate.results.record import Record as Record
from bidsgate.results.untouched import UntouchedOutput

Point = tuple[float, float, float]
Matrix = list[list[float]]

_PLAN_TOLERANCE = 0.05


class Document(Record):
    """A record that is a whole JSON file."""

    format_version: Literal[1] = 1


class Figures(Record):
    """Numbers, of which some may be null."""

    undefined: dict[str, str] = {}
    """Why each null figure is null, by its name."""


class Interval(Record):
    """A 95 % confidence interval."""

    low: float
    high: float
    over: Literal["subjects", "lesions", "cases", "designs"]
    """An interval over anything but subjects holds for these scans only."""


class PooledFigures(Figures):
    """Figures that are pooled over scans. Each declared figure is a key, and needs no field."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, int | float | None] = Field(init=False)

    intervals: dict[str, Interval] = {}
    """By the figure's name."""

    @model_validator(mode="before")
    @classmethod
    def _ignore_unknown_keys_that_are_no_figures(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        return {
            key: value
            for key, value in content.items()
            if key in cls.model_fields or isinstance(value, Real | None)
        }

    if TYPE_CHECKING:

        def __getattr__(self, key: str) -> Any: ...


class Evidence(PooledFigures):
    """An experiment's figures. `--require` can bound any number in it."""

    scans: int
    subjects: int


class Picture(Record):
    """An image for a page, cropped to the brain."""

    source: str = Field(pattern=r"^data:image/(png|jpeg|webp);base64,[A-Za-z0-9+/=]*$")
    caption: str = ""

    def of_scan(self, scan: str, caption: str | None = None) -> "ScanPicture":
        """For a page, where it leads to the scan. It keeps its caption unless it is given one."""
        text = self.caption if caption is None else caption
        return ScanPicture.model_construct(source=self.source, caption=text, scan=scan)


class ScanPicture(Picture):
    """A picture that a page shows with the name of its scan."""

    scan: str


class OutputPicture(Record):
    """The images that the tool read, with its labels on them."""

    picture: Picture | None = None
    labels: dict[int, str] = {}
    """The name of each label that the output has."""


def picture_fields(hint: Any) -> Any:
    """Where a type holds pictures, in the form of `model_dump`'s `include` and `exclude`.

    >>> picture_fields(dict[str, Picture | None])
    {'__all__': True}
    """
    origin, parts = get_origin(hint), get_args(hint)
    if origin is None and isinstance(hint, type) and issubclass(hint, BaseModel):
        if issubclass(hint, Picture):
            return True
        inner = {name: picture_fields(each.annotation) for name, each in hint.model_fields.items()}
        return {name: each for name, each in inner.items() if each}
    found = [each for part in parts if (each := picture_fields(part))]
    if not found:
        return {}
    merged = True in found or {key: value for each in found for key, value in each.items()}
    return merged if origin in (Union, UnionType, Annotated) else {"__all__": merged}


def without_pictures(value: Any) -> tuple[Any, int]:
    """A record or list without the pictures that it can do without, and how many those were."""
    if isinstance(value, list):
        kept = [without_pictures(each) for each in value if not isinstance(each, Picture)]
        return [each for each, _ in kept], len(value) - len(kept) + sum(n for _, n in kept)
    if not isinstance(value, Record):
        return value, 0
    fields = type(value).model_fields
    parts = {}
    for name, each in value:
        if isinstance(each, Picture) and fields[name].default is None:
            parts[name] = None, 1
        else:
            parts[name] = without_pictures(each)
    changed = {name: each for name, (each, count) in parts.items() if count}
    return value.model_copy(update=changed) if changed else value, sum(n for _, n in parts.values())


class Failure(Record):
    """A scan that was refused, or a case that could not be scored."""

    subject: str
    scan: str
    experiment: str
    stage: Literal["prepare", "run", "score"]
    reason: str
    exit_code: int = 65
    unsuitable: bool = False
    """Whether the scan is sound, and only does not suit this experiment."""
    log: str | None = None
    """Of the launch that failed, relative to the output folder."""


class NotCovered(Record):
    """A sound scan that one experiment refused, since its figures would not hold for it."""

    subject: str
    scan: str
    experiment: str
    cause: NotCoveredCause
    reason: str


class Recipe(Record):
    """What cases were made from, which tells them where a processor changed their last bits."""

    digest: str
    """Of the inputs, the settings, the seed and the generator's version."""
    plan_checksum: float


S = TypeVar("S", bound=Record)
E = TypeVar("E", bound=Evidence)


class ScanResult(Record, Generic[S]):
    """One scan's score, and what it was measured on."""

    subject: str
    """The source's subject, as sub-01."""
    session: str | None = None
    scan: str
    """The source scan's base name."""
    cases_digest: str
    """Equal for two results whose cases have the same bytes."""
    recipe: Recipe | None = None
    seed: int
    inputs: dict[str, str] = {}
    """SHA-256 of the source's images by modality, and of other input files by option."""
    score: S
    output: OutputPicture | None = None
    """Of the untouched scan. Only one of a card's experiments has it."""
    untouched: UntouchedOutput | None = None
    """The tool's output on the scan itself, if the experiment has it."""
    suspect_picture: Picture | None = None
    """Of that output, if the tool probably failed on the scan."""

    def same_cases(self, other: "ScanResult[Any]") -> bool:
        if self.cases_digest == other.cases_digest:
            return True
        a, b = self.recipe, other.recipe
        if not a or not b:
            return False
        return a.digest == b.digest and abs(a.plan_checksum - b.plan_checksum) <= _PLAN_TOLERANCE


class Scores(Document, Generic[S, E]):
    """One experiment's results for one tool."""

    pipeline: str
    experiment: str
    bidsgate_version: str
    settings: dict[str, Any] = {}
    """How the cases were made."""
    scoring: dict[str, Any] = {}
    kind_is_assumed: bool = False
    """Whether a mask was taken for a structure only by its looks."""
    failures: list[Failure] = []
    not_covered: list[NotCovered] = []
    """Such a scan is also a failure if no other experiment could use it."""
    skipped: list[str] = []
    """The scans that lack a file which only some need have, such as a reference mask."""
    summary: E | None = None
    """Null when no scan could be scored."""
    results: list[ScanResult[S]] = []

    @property
    def covers_no_scan(self) -> bool:
        """Whether it has no figures, through no fault of the tool or of the files."""
        return bool(self.not_covered) and not self.results and not self.failures
