"""Dice between the output on the twin and that on the mirrored copy, mirrored back."""

from collections.abc import Sequence

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.imaging.resample import resample
from bidsgate.metrics import dice
from bidsgate.results.base import ScanResult
from bidsgate.stats import pooled
from bidsgate_mirror.records import MirrorEvidence, MirrorScore, MirrorTruth


def score(context: ScoringContext, _: object) -> MirrorScore:
    clean, mirror = (context.prediction(case).mask for case in context.record.cases)
    reflection = np.array(context.truth_record("mirror", "truth", MirrorTruth).reflection)
    back = resample(mirror.moved(reflection), clean.grid, "nearest")
    return MirrorScore(dice=dice(back.data, clean.data))


def summarise(results: Sequence[ScanResult[MirrorScore]], _: object) -> MirrorEvidence:
    values, subjects = [each.score.dice for each in results], [each.subject for each in results]
    mean = pooled.mean(values, subjects, 0, 1, why="the tool marked nothing")
    return MirrorEvidence(
        **pooled.fields(dice=mean), scans=len(results), subjects=len(set(subjects))
    )


SCORER = Scorer(score=score, summarise=summarise)
