"""Scores of the `lesions` experiment with chosen outcomes, and no image behind them."""

import base64
import io

import numpy as np
from PIL import Image

from bidsgate.experiments.lesions.records import LesionScores
from bidsgate.experiments.lesions.score import summarise
from bidsgate.injection.scoring import _tally, breakdowns
from bidsgate.results.base import Failure, Picture, ScanResult
from bidsgate.results.cases import digest
from bidsgate.results.launches import Launch, Tool
from bidsgate.results.lesions import LesionOutcome, LesionScore

VOLUMES = (30, 80, 200, 600, 1500)
SIZES = ("0-100mm3", "0-100mm3", "100-500mm3", "500-infmm3", "500-infmm3")
LOCATIONS = ("infratentorial", "deep", "juxtacortical", "periventricular")


def picture(rng, side=8):
    stream = io.BytesIO()
    Image.fromarray(rng.integers(0, 255, (side, side), np.uint8)).save(stream, "PNG")
    return Picture(source=f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}")


def scan_result(number, found, *, twin=True, false=0, region=None, cases="", picture_side=8):
    rng = np.random.default_rng(number)
    lesions = [
        LesionOutcome(
            id=i + 1,
            centre_mm=tuple(rng.normal(0, 30, 3)),
            nominal_volume_mm3=VOLUMES[i % 5],
            volume_mm3=VOLUMES[i % 5] * rng.uniform(0.9, 1.1),
            contrast=0.6,
            bin=SIZES[i % 5],
            voxels=VOLUMES[i % 5],
            height_frac=(i % 3 + 0.5) / 3,
            depth_mm=20,
            height=("lower", "middle", "upper")[i % 3],
            location=LOCATIONS[i % 4],
            region=region,
            detected=hit,
            recovered=hit,
            outcome="recovered" if hit else "untouched",
            overlap_fraction=hit * rng.uniform(0.5, 1),
            picture=None if hit else picture(rng, picture_side),
        )
        for i, hit in enumerate(map(bool, found))
    ]
    score = LesionScore(
        **dict(_tally(lesions)),
        lesions=len(lesions),
        **breakdowns(lesions, lambda places: _tally([lesions[i] for i in places])),
        twin=twin,
        grid="FLAIR",
        requested=len(lesions),
        dice=np.mean(found) * rng.uniform(0.8, 0.9),
        volume_ratio=rng.uniform(0.9, 1.1),
        false_positive_components=false,
        false_positive_volume_mm3=10.0 * false,
        induced_fp_components=false if twin else None,
        induced_fp_volume_mm3=10.0 * false if twin else None,
        preexisting_fp_components=0 if twin else None,
        preexisting_fp_volume_mm3=0 if twin else None,
        per_lesion=lesions,
    )
    name = f"sub-{number:02}"
    return ScanResult[LesionScore](
        subject=name,
        scan=name,
        cases_digest=digest([name, cases]),
        seed=number,
        inputs={modality: digest([name, modality]) for modality in ("T1w", "FLAIR")},
        score=score,
    )


def lesion_scores(found, pipeline="tool", failures=(), first=1, margin=2.0, **options):
    """`found` has a row for each subject, with a truth value for each lesion."""
    results = [scan_result(number, row, **options) for number, row in enumerate(found, first)]
    return LesionScores(
        pipeline=pipeline,
        experiment="lesions",
        bidsgate_version="1.0.0",
        scoring={"fp_margin": margin},
        failures=list(failures),
        summary=summarise(results) if results else None,
        results=results,
    )


def misses_infratentorial(subjects=4):
    """Of twelve lesions a subject, all are found but the three infratentorial ones."""
    return [[i % 4 != 0 for i in range(12)]] * subjects


def failure(scan="sub-99", reason="no prediction was found", experiment="lesions"):
    return Failure(subject=scan, scan=scan, experiment=experiment, stage="score", reason=reason)


def launch(base, seconds, peak_memory_mb=100.0, command="tool {flair} {out}", reason=None):
    return Launch(
        pipeline="tool",
        base=base,
        kind="case",
        inputs_digest="",
        cases={},
        tool=Tool(digest="d", runner="command", command=command),
        reason=reason,
        seconds=seconds,
        peak_memory_mb=peak_memory_mb,
        threads=2,
    )
