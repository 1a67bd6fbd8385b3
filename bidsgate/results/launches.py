"""The record of one launch of the tool under test. Cards show it, so it holds nothing private."""

from typing import Any, Literal

from bidsgate.results.base import Document, Record

UnitKind = Literal["case", "pair", "series"]


class Tool(Record):
    """What was run."""

    digest: str
    """Equal for two launches exactly when bidsgate takes them to be of the same tool."""
    runner: str
    command: str
    """The template, without the values that it gives, which may be secrets."""
    version: str | None = None
    """As the user stated it with `--tool-version`."""
    preset: str | None = None
    channels: list[str] = []
    """The images that it was given by name; none, if it may read any."""
    image: str | None = None
    image_digest: str | None = None
    files: dict[str, str] = {}
    """SHA-256 of the programs, scripts, weights and descriptor that were named, by file name."""
    variables: list[str] = []
    """The names of the environment variables that were passed."""
    gpus: str | None = None
    network: bool | None = None
    """Null outside a container."""


class Release(Record):
    """What one command was, when it last ran well."""

    digest: str
    checked: float = 0
    """When it was known to be this release, in seconds since 1970."""
    array: str | None = None
    """The Slurm job array that knew it."""
    grounds: str = ""


class Inventory(Document):
    """The files in a launch's folder that are the tool's, and so may be replaced."""

    files: list[tuple[str, str]]
    """Each one's path and SHA-256."""


class LastTool(Document):
    """The tool that ran last under a pipeline's name."""

    pipeline: str
    tool: Tool
    prediction: dict[str, Any] = {}
    """How its output is read, unless flags say otherwise."""
    releases: dict[str, Release] = {}
    """Of each command that has run under this name, by the digest of what it names."""


class Launch(Document):
    """One run of the tool on one case, or on one set of visits."""

    pipeline: str
    base: str
    kind: UnitKind
    inputs_digest: str
    cases: dict[str, str]
    """The digest of each case that the tool saw, by base name."""
    extras: dict[str, str] = {}
    """The same for their extra inputs."""
    tool: Tool
    reason: str | None = None
    """Why it failed; null for a success."""
    exit_code: int = 0
    """For bidsgate's own exit."""
    tool_exit_code: int | None = None
    """Null if the tool did not start, or did not end by itself."""
    seconds: float | None = None
    """Wall-clock time, shared among a batch; null if the tool did not start."""
    peak_memory_mb: float | None = None
    """Of all its processes; null if it did not start, or its container ended unmeasured."""
    threads: int
    batch: int = 1
    """How many cases the launch had."""
    resumable: bool = False
    """Whether it is part of a run that has not finished, which the same command may take up."""
    reused: str | None = None
    """If a later command kept this output, why it took the tool for the same."""
    repeated: bool = False
    """Whether it is a case on which the tool was run again, to check that."""
    output: str | None = None
    """The file to score, within the launch's folder; null if that is the folder itself."""
    sizes: dict[str, int] = {}
    """Bytes in each file that must still be there for the launch to be reused."""
    log: str | None = None
    """Relative to the output folder."""
