# Written by tools/write_reference.py.
from collections.abc import Sequence

from bidsgate.engine.participant import Prepared
from bidsgate.experiments.atrophy.records import AtrophyScores
from bidsgate.experiments.lesions.records import LesionScores
from bidsgate.experiments.longitudinal.commands import LongPhantom
from bidsgate.experiments.longitudinal.records import SeriesScores
from bidsgate.experiments.reference.records import EvaluationResult
from bidsgate.experiments.rescan.records import RescanSummary
from bidsgate.results.card import Comparison, Segcard
from bidsgate.settings.command import PathName

def participant(
    bids_dir: PathName,
    output_dir: PathName,
    *,
    participant_label: Sequence[str] | str = ...,
    session_label: Sequence[str] | str = ...,
    bids_filter_file: PathName | None = ...,
    skip_bids_validator: bool = ...,
    experiments: Sequence[str] | str = ...,
    pipeline: str | None = ...,
    cmd: str | None = ...,
    docker: str | None = ...,
    apptainer: PathName | None = ...,
    boutiques: PathName | None = ...,
    preset: str | None = ...,
    tool_output: str | None = ...,
    timeout: float = ...,
    rerun: bool = ...,
    tool_jobs: int = ...,
    tool_mem: str | None = ...,
    gpus: str | None = ...,
    mount: Sequence[str] | str = ...,
    env: Sequence[str] | str = ...,
    network: bool = ...,
    seed: int = ...,
    mask: PathName | None = ...,
    wm_mask: PathName | None = ...,
    dseg: PathName | None = ...,
    lesion_mask: PathName | None = ...,
    place_in: PathName | None = ...,
    lesion_library: PathName | None = ...,
    replay: PathName | None = ...,
    n: int = ...,
    lesion_shape: str | None = ...,
    flair_contrast: float | None = ...,
    t1_contrast: float | None = ...,
    limits_cases: int = ...,
    limits_lesions: int = ...,
    limits_volumes: Sequence[float] | float = ...,
    limits_contrasts: Sequence[float] | float = ...,
    k: int = ...,
    reposition: bool = ...,
    reference: PathName | None = ...,
    reference_label: Sequence[int] | int = ...,
    corruptions: Sequence[str] | str = ...,
    severities: Sequence[int] | int = ...,
    robustness_truth: str | None = ...,
    factor: Sequence[float] | float = ...,
    model: str = ...,
    falloff: float = ...,
    region: PathName | None = ...,
    label: Sequence[int] | int = ...,
    paired: bool = ...,
    unchanged: int | None = ...,
    times: Sequence[float] | float = ...,
    enlarging: int = ...,
    shrinking: int = ...,
    resolving: int = ...,
    new: int = ...,
    stable: int = ...,
    growth: float = ...,
    shrinkage: float = ...,
    atrophy: float = ...,
    overwrite: bool = ...,
    discard_cases: bool = ...,
    pred: PathName | None = ...,
    pred_label: Sequence[int] | int = ...,
    threshold: float | None = ...,
    resample_pred: bool = ...,
    fp_margin: float = ...,
    region_names: PathName | None = ...,
    regions: PathName | None = ...,
    baseline: PathName | None = ...,
    typical_contrast: float = ...,
    min_mm3: float = ...,
    volumes: PathName | None = ...,
    measures: str | None = ...,
    calls: PathName | None = ...,
    band: float = ...,
    protocol: str = ...,
    require: Sequence[str] | str = ...,
    nprocs: int | None = ...,
    omp_nthreads: int | None = ...,
    mem: str | None = ...,
    work_dir: PathName | None = ...,
) -> Prepared:
    """Make the cases of each selected scan and, if a tool is named, run it on them."""

def group(
    bids_dir: PathName,
    output_dir: PathName,
    *,
    command: str = ...,
    participant_label: Sequence[str] | str = ...,
    session_label: Sequence[str] | str = ...,
    bids_filter_file: PathName | None = ...,
    skip_bids_validator: bool = ...,
    experiments: Sequence[str] | str = ...,
    pipeline: str | None = ...,
    cmd: str | None = ...,
    docker: str | None = ...,
    apptainer: PathName | None = ...,
    boutiques: PathName | None = ...,
    preset: str | None = ...,
    tool_output: str | None = ...,
    timeout: float = ...,
    rerun: bool = ...,
    tool_jobs: int = ...,
    tool_mem: str | None = ...,
    gpus: str | None = ...,
    mount: Sequence[str] | str = ...,
    env: Sequence[str] | str = ...,
    network: bool = ...,
    seed: int = ...,
    mask: PathName | None = ...,
    wm_mask: PathName | None = ...,
    dseg: PathName | None = ...,
    lesion_mask: PathName | None = ...,
    place_in: PathName | None = ...,
    lesion_library: PathName | None = ...,
    replay: PathName | None = ...,
    n: int = ...,
    lesion_shape: str | None = ...,
    flair_contrast: float | None = ...,
    t1_contrast: float | None = ...,
    limits_cases: int = ...,
    limits_lesions: int = ...,
    limits_volumes: Sequence[float] | float = ...,
    limits_contrasts: Sequence[float] | float = ...,
    k: int = ...,
    reposition: bool = ...,
    reference: PathName | None = ...,
    reference_label: Sequence[int] | int = ...,
    corruptions: Sequence[str] | str = ...,
    severities: Sequence[int] | int = ...,
    robustness_truth: str | None = ...,
    factor: Sequence[float] | float = ...,
    model: str = ...,
    falloff: float = ...,
    region: PathName | None = ...,
    label: Sequence[int] | int = ...,
    paired: bool = ...,
    unchanged: int | None = ...,
    times: Sequence[float] | float = ...,
    enlarging: int = ...,
    shrinking: int = ...,
    resolving: int = ...,
    new: int = ...,
    stable: int = ...,
    growth: float = ...,
    shrinkage: float = ...,
    atrophy: float = ...,
    overwrite: bool = ...,
    discard_cases: bool = ...,
    pred: PathName | None = ...,
    pred_label: Sequence[int] | int = ...,
    threshold: float | None = ...,
    resample_pred: bool = ...,
    fp_margin: float = ...,
    region_names: PathName | None = ...,
    regions: PathName | None = ...,
    baseline: PathName | None = ...,
    typical_contrast: float = ...,
    min_mm3: float = ...,
    volumes: PathName | None = ...,
    measures: str | None = ...,
    calls: PathName | None = ...,
    band: float = ...,
    protocol: str = ...,
    require: Sequence[str] | str = ...,
    nprocs: int | None = ...,
    omp_nthreads: int | None = ...,
    mem: str | None = ...,
    work_dir: PathName | None = ...,
) -> list[Segcard]:
    """Score the predictions and write a card: for `pipeline`, or for each tool that was run.

    `command` is shown on the card, as how it was made.
    """

def demo(
    folder: PathName = ...,
    *,
    overwrite: bool = ...,
    experiments: Sequence[str] | str = ...,
    nprocs: int | None = ...,
    mem: str | None = ...,
    work_dir: PathName | None = ...,
) -> Segcard:
    """Write three phantoms to `folder/bids`, and gate the baseline on them into `folder/out`.

    The options are those of `Resources`. Returns the card.
    """

def inject_lesions(
    bids_dir: PathName,
    out: PathName,
    *,
    seed: int = ...,
    mask: PathName | None = ...,
    wm_mask: PathName | None = ...,
    dseg: PathName | None = ...,
    lesion_mask: PathName | None = ...,
    place_in: PathName | None = ...,
    lesion_library: PathName | None = ...,
    replay: PathName | None = ...,
    n: int = ...,
    lesion_shape: str | None = ...,
    flair_contrast: float | None = ...,
    t1_contrast: float | None = ...,
    participant_label: Sequence[str] | str = ...,
    session_label: Sequence[str] | str = ...,
    bids_filter_file: PathName | None = ...,
    skip_bids_validator: bool = ...,
    overwrite: bool = ...,
    nprocs: int | None = ...,
    mem: str | None = ...,
) -> Prepared:
    """Write a copy of a dataset with injected lesions; the truth goes in `derivatives/bidsgate`."""

def score_lesions(
    truth: PathName,
    pred: PathName,
    out: PathName = ...,
    *,
    pipeline: str | None = ...,
    pred_label: Sequence[int] | int = ...,
    threshold: float | None = ...,
    resample_pred: bool = ...,
    fp_margin: float = ...,
    region_names: PathName | None = ...,
    regions: PathName | None = ...,
    baseline: PathName | None = ...,
    participant_label: Sequence[str] | str = ...,
    session_label: Sequence[str] | str = ...,
    nprocs: int | None = ...,
    mem: str | None = ...,
) -> LesionScores:
    """Score predictions on the cases in `truth`, and write the scores, tables and card in `out`."""

def rescanphantom(
    t1: PathName,
    flair: PathName | None = ...,
    *,
    out: PathName,
    pipeline: str | None = ...,
    cmd: str | None = ...,
    docker: str | None = ...,
    apptainer: PathName | None = ...,
    boutiques: PathName | None = ...,
    preset: str | None = ...,
    tool_output: str | None = ...,
    timeout: float = ...,
    rerun: bool = ...,
    tool_jobs: int = ...,
    tool_mem: str | None = ...,
    gpus: str | None = ...,
    mount: Sequence[str] | str = ...,
    env: Sequence[str] | str = ...,
    network: bool = ...,
    seed: int = ...,
    k: int = ...,
    reposition: bool = ...,
    pred_label: Sequence[int] | int = ...,
    threshold: float | None = ...,
    resample_pred: bool = ...,
    min_mm3: float = ...,
    overwrite: bool = ...,
    nprocs: int | None = ...,
    omp_nthreads: int | None = ...,
    mem: str | None = ...,
    work_dir: PathName | None = ...,
) -> RescanSummary:
    """Run a tool on pseudo-rescans of one scan, and report what it invents between them.

    Writes `summary.json`, `pairs.tsv`, `scores_rescan.json` and `scorecard_rescan.html` to `out`.
    There is one scan, so whatever goes wrong with it is raised.
    """

def inject_atrophy(
    bids_dir: PathName,
    out: PathName,
    *,
    seed: int = ...,
    mask: PathName | None = ...,
    wm_mask: PathName | None = ...,
    dseg: PathName | None = ...,
    lesion_mask: PathName | None = ...,
    factor: Sequence[float] | float = ...,
    model: str = ...,
    falloff: float = ...,
    region: PathName | None = ...,
    label: Sequence[int] | int = ...,
    paired: bool = ...,
    unchanged: int | None = ...,
    participant_label: Sequence[str] | str = ...,
    session_label: Sequence[str] | str = ...,
    bids_filter_file: PathName | None = ...,
    skip_bids_validator: bool = ...,
    overwrite: bool = ...,
    nprocs: int | None = ...,
    mem: str | None = ...,
) -> Prepared:
    """Write each scan's sham and its shrunken copy; the truth goes in `derivatives/bidsgate`."""

def score_atrophy(
    truth: PathName,
    out: PathName = ...,
    *,
    pipeline: str | None = ...,
    pred: PathName | None = ...,
    pred_label: Sequence[int] | int = ...,
    threshold: float | None = ...,
    resample_pred: bool = ...,
    region_names: PathName | None = ...,
    volumes: PathName | None = ...,
    measures: str | None = ...,
    participant_label: Sequence[str] | str = ...,
    session_label: Sequence[str] | str = ...,
    nprocs: int | None = ...,
    mem: str | None = ...,
) -> AtrophyScores:
    """Score a table of `volumes`, or the outputs `pred`, and write the scores and card in `out`."""

def longphantom(
    t1: PathName,
    flair: PathName,
    lesions: PathName | None = ...,
    brainmask: PathName | None = ...,
    *,
    out: PathName,
    seed: int = ...,
    wm_mask: PathName | None = ...,
    dseg: PathName | None = ...,
    place_in: PathName | None = ...,
    times: Sequence[float] | float = ...,
    enlarging: int = ...,
    shrinking: int = ...,
    resolving: int = ...,
    new: int = ...,
    stable: int = ...,
    growth: float = ...,
    shrinkage: float = ...,
    atrophy: float = ...,
    overwrite: bool = ...,
    nprocs: int | None = ...,
    mem: str | None = ...,
) -> LongPhantom:
    """Write a series of visits from one baseline to `out`, with `truth.tsv` and `manifest.tsv`.

    Without `lesions`, the baseline gets injected ones; without `brainmask`, it is estimated. There
    is one scan, so whatever goes wrong with it is raised.
    """

def score_longphantom(
    phantom: PathName,
    tracker_output: PathName,
    *,
    out: PathName | None = ...,
    pipeline: str | None = ...,
    pred_label: Sequence[int] | int = ...,
    threshold: float | None = ...,
    resample_pred: bool = ...,
    min_mm3: float = ...,
    band: float = ...,
    participant_label: Sequence[str] | str = ...,
    session_label: Sequence[str] | str = ...,
    nprocs: int | None = ...,
    mem: str | None = ...,
) -> SeriesScores:
    """Score a table of calls, lesiontrack's folder, or a folder or pattern of per-visit masks.

    `phantom` is the output of `longphantom` or of the BIDS App. With `out`, the scores and their
    card are written there.
    """

def evaluate(
    reference: PathName | None = ...,
    pred: PathName | None = ...,
    out: PathName | None = ...,
    *,
    pred_label: Sequence[int] | int = ...,
    threshold: float | None = ...,
    resample_pred: bool = ...,
    reference_label: Sequence[int] | int = ...,
    protocol: str = ...,
    reference_enhancing: PathName | None = ...,
    reference_oedema: PathName | None = ...,
    reference_necrotic: PathName | None = ...,
    pred_enhancing: PathName | None = ...,
    pred_oedema: PathName | None = ...,
    pred_necrotic: PathName | None = ...,
    matching: str = ...,
    connectivity: int = ...,
    match_score: str = ...,
    match_threshold: float = ...,
    strict: bool = ...,
    dilation: int = ...,
    dilation_connectivity: int | None = ...,
    min_target_volume: float = ...,
    missed_distance: float | None = ...,
    convention: str = ...,
    percentile: float = ...,
    nsd_tolerance: float = ...,
    classes: Sequence[int] | int = ...,
    image: PathName | None = ...,
    pipeline: str | None = ...,
    nprocs: int | None = ...,
    mem: str | None = ...,
) -> EvaluationResult:
    """Score predictions against reference masks, given as two files, folders or patterns.

    Writes `cases.tsv`, `lesions.tsv`, `evaluation.json` and `evaluation.html` in `out`.
    """

def segcard(
    name: str,
    *,
    bidsgate: Sequence[PathName] | PathName = ...,
    out: PathName | None = ...,
    rescan: Sequence[PathName] | PathName = ...,
    reference: PathName | None = ...,
    require: Sequence[str] | str = ...,
) -> Segcard:
    """Pool a tool's saved results on one card: `<out>.html`, with JSON and the rest beside it."""

def compare(
    *cards: PathName, out: PathName | None = ..., fail_on_regression: bool = ...
) -> Comparison:
    """Compare each later segcard, or scores file, with the first; see the result's `regressed`.

    Writes `<out>.html`, with JSON, JUnit XML and Markdown beside it.
    """
