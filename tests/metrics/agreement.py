"""Our values beside the peers', each under its own convention."""

import pickle
import subprocess

import numpy as np

from bidsgate import metrics
from bidsgate.imaging.grid import bounding_box
from bidsgate.storage.images import read_values
from tests.metrics.pairs import blobs, imperfect, smooth_noise
from tests.outside import PEERS, ROOT

TOLERANCE_MM = 1.25
CHALLENGES = ("gli", "ssa", "men", "ped", "met")
FIGURES = (
    *("tp", "fp", "fn", "precision", "recall", "f1", "sq_iou", "sq_dice", "pq_iou", "pq_dice"),
    *("lesion_dice", "lesion_hd95"),
)
RULES = {
    name: {"matching": name.split(",")[0], "missed_distance": 100, **rule}
    for name, rule in {
        "greedy": {"connectivity": 3},
        "greedy, low": {"connectivity": 1, "threshold": 0.05, "min_target_volume": 9.5},
        "hungarian": {"connectivity": 2, "strict": True},
        "hungarian, low": {"connectivity": 1, "threshold": 0.05, "score": "dice"},
        "merge": {"connectivity": 3, "score": "dice", "strict": True},
        "merge, low": {"connectivity": 1, "threshold": 0.05, "min_target_volume": 9.5},
        "overlap": {"connectivity": 1},
        "overlap, dilated": {
            "connectivity": 2,
            "dilation": 2,
            "dilation_connectivity": 1,
            "min_target_volume": 20.5,
        },
    }.items()
}


def random_pair(seed):
    spacing_mm = np.random.default_rng(seed).uniform(0.4, 3, 3)
    return *blobs(seed, level=1.2 + seed % 3 * 0.4), tuple(spacing_mm.tolist())


def expert_pair(path, box=(slice(None),) * 3):
    image = read_values(path)
    reference = image.data[bounding_box(image.data, 4)][box] > 0
    return imperfect(reference), reference, tuple(image.grid.spacing_mm.tolist())


def as_labels(prediction, reference):
    """The masks cut into three tissues."""
    field = smooth_noise(np.random.default_rng(0), reference.shape, 3)
    tissue = np.digitize(field, [-0.5, 0.5]).astype(np.uint8) + 1
    return prediction * np.roll(tissue, 1, axis=0), reference * tissue


def ours(prediction, reference, spacing_mm):
    masks, counts = (prediction, reference, spacing_mm), metrics.confusion(prediction, reference)
    found = {
        "MedPy overlap": [
            *(counts.dice, counts.iou, counts.sensitivity, counts.precision, counts.specificity),
            counts.volume_difference_pct / 100,
        ],
        "MedPy surface": [metrics.hd95(*masks, "pooled"), metrics.assd(*masks)],
        "MONAI": [
            *(counts.dice, metrics.hausdorff(*masks), metrics.hd95(*masks)),
            *(metrics.assd(*masks), metrics.nsd(*masks, TOLERANCE_MM)),
        ],
        "MONAI float32 percentile": [metrics.hd95(*masks)],
        "DeepMind": [
            *(metrics.hausdorff(*masks, percentile, "surfel") for percentile in (100, 95, 50)),
            metrics.nsd(*masks, TOLERANCE_MM, "surfel"),
        ],
        "exacta HD95": [metrics.hd95(*masks)],
    }
    for name, rule in RULES.items():
        scores = metrics.lesionwise(*masks, **rule)
        found[f"exacta {name}"] = [getattr(scores, figure) for figure in FIGURES]
    labels = as_labels(prediction, reference)
    for challenge in CHALLENGES:
        regions = metrics.score_protocol(*labels, spacing_mm, f"brats2023-{challenge}").values()
        found[f"exacta BraTS {challenge}"] = [
            region.values[key]
            for region in regions
            for key in ("tp", "fp", "fn", "lesion_dice", "lesion_hd95_surfel_mm")
        ]
    return found


def largest_differences(pairs, folder):
    """By peer: the largest difference, as a share of the value where that exceeds 1 for MONAI.

    MONAI returns float32, which cannot hold a distance of 20 mm to 1e-6.
    """
    brats = "tp", "fp", "fn", "lesion_dice", "lesion_hd95"
    requests = [
        (
            (*pair, TOLERANCE_MM, RULES, FIGURES),
            (*as_labels(*pair[:2]), pair[2], CHALLENGES, brats),
        )
        for pair in pairs
    ]
    asked, answered = folder / "requests.pickle", folder / "values.pickle"
    asked.write_bytes(pickle.dumps(requests))
    script = ROOT / "benchmarks/peer_values.py"
    subprocess.run([PEERS / "torch/bin/python", script, asked, answered], check=True)
    differences = {}
    for pair, theirs in zip(pairs, pickle.loads(answered.read_bytes()), strict=True):
        for name, values in ours(*pair).items():
            own, other = np.array([values, theirs[name]], float)
            gaps = np.abs(own - other) / (other.clip(1) if "MONAI" in name else 1)
            gaps = np.where(np.isnan(own) & np.isnan(other), 0, np.nan_to_num(gaps, nan=np.inf))
            differences[name] = max(differences.get(name, 0), gaps.max())
    return differences
