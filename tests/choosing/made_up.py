"""Scores of virtual patients with a chosen Dice on each scan, and no image behind them."""

import numpy as np

from bidsgate.api.cards import publish
from bidsgate.engine.registry import experiment
from bidsgate.experiments.virtual.records import (
    TISSUES,
    CaseScore,
    FoundLesion,
    Sweep,
    VirtualScore,
    VirtualScores,
)
from bidsgate.results.base import ScanResult
from bidsgate.results.untouched import UntouchedOutput
from bidsgate.stats.sketch import sketch
from tests.cards.made_up import failure, launch


def name_of(number):
    return f"sub-{number + 1:02}"


def _lesion(index, found):
    return FoundLesion(
        index=index,
        volume_mm3=50.0 + index,
        centre_mm=(1.25 * index, -20.5, 33.125),
        location="deep",
        size="0-100mm3",
        found=found,
    )


def scan_result(number, dice, mask=None, lesions=2, cases="", tuned=None):
    figures = {
        "dice": dice,
        "lesion_f1": 1 - dice,  # so that the two figures give opposite orders
        "lesion_recall": 0.5,
        "lesion_precision": 1.0,
        "volume_ratio": 1.0,
        "load_ml": 5.0,
        "unjudged_ml": 0.0,
        "false_lesions": 0,
        "false_volume_mm3": 0.0,
    }
    case = CaseScore(
        **figures,
        condition="virtual1",
        grid="FLAIR",
        true_marks=1,
        false_volume_mm3_by_tissue=dict.fromkeys(TISSUES, 0.0),
        marked_unjudged_mm3=0.0,
        per_lesion=[_lesion(index, index % 2 == 0) for index in range(lesions)],
        largest_false_marks=[],
    )
    sweep = None
    if tuned:  # by so much more at a threshold of 0.2
        settings = {"thresholds": [0.2, 0.5], "sizes_mm3": [0], "usual_row": 1, "graded": True}
        sweep = Sweep(**settings, dice=[dice + tuned, dice], lesion_f1=[1 - dice] * 2)
    untouched = None
    if mask is not None:
        untouched = UntouchedOutput.of_lesions("clean", sketch(mask, np.eye(4), 1))
    return ScanResult[VirtualScore](
        subject=name_of(number),
        scan=name_of(number),
        cases_digest=name_of(number) + cases,
        seed=number,
        untouched=untouched,
        score=VirtualScore(
            **figures, own_load_ml=0.0, load_source="stated", per_case=[case], sweep=sweep
        ),
    )


def virtual_scores(pipeline, dice, masks=None, tuned=None, **options):
    """A Dice of None is a scan that the tool failed on. `tuned` is one gain, or each scan's."""
    gains = tuned if isinstance(tuned, list) else [tuned] * len(dice)
    results, failures = [], []
    for number, value in enumerate(dice):
        if value is None:
            failures.append(failure(name_of(number), experiment="virtual"))
        else:
            mask = None if masks is None else masks[number]
            results.append(scan_result(number, float(value), mask, tuned=gains[number], **options))
    virtual = experiment("virtual")
    return VirtualScores(
        pipeline=pipeline,
        experiment="virtual",
        bidsgate_version="3.0.0",
        failures=failures,
        summary=virtual.summarise(results, virtual.scoring()) if results else None,
        results=results,
    )


def card(folder, pipeline, dice, seconds=None, sites=None, gate=None, **options):
    """Write a card, and return the path of its JSON."""
    scores = {"virtual": virtual_scores(pipeline, dice, **options)}
    launches = [launch(name_of(0), seconds)] if seconds else []
    groups = {"site": {name_of(n): site for n, site in enumerate(sites)}} if sites else {}
    stem = folder / f"{pipeline}_segcard"
    publish(stem, pipeline, scores, launches=launches, groups=groups, gate=gate)
    return stem.with_name(f"{stem.name}.json")
