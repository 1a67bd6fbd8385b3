"""The output on the twin against that on the mirrored copy, mirrored back."""

import numpy as np

from bidsgate.metrics import dice
from bidsgate.plugin import Image, Scorer, ScoringContext, resample
from bidsgate_mirror.records import MirrorScore, MirrorTruth


def score(context: ScoringContext, _: object) -> MirrorScore:
    masks = {case.condition: context.prediction(case).mask for case in context.record.cases}
    clean, mirrored = masks["clean"], masks["mirror"]
    reflection = np.array(context.truth_record("mirror", "truth", MirrorTruth).reflection)
    back = resample(mirrored.moved(reflection), clean.grid, "nearest")
    return MirrorScore(
        dice=dice(back.data, clean.data),
        clean_mm3=_volume_mm3(clean),
        mirrored_mm3=_volume_mm3(mirrored),
    )


def _volume_mm3(mask: Image) -> float:
    return np.count_nonzero(mask.data) * float(mask.grid.spacing_mm.prod())


SCORER = Scorer(score=score)
