"""Run by the peers' interpreter: `peer_values.py REQUESTS VALUES`, both pickles."""

import pickle
import sys
import warnings
from pathlib import Path

import exacta
import medpy.metric as medpy
import monai.metrics as monai
import numpy as np
import surface_distance as deepmind
import torch


def exacta_lesions(scores, names, channel=0):
    return [float(getattr(scores, name)[0, channel]) for name in names]


def of_masks(prediction, reference, spacing, tolerance, rules, names):
    batch = prediction[None, None], reference[None, None]
    tensors = [torch.from_numpy(np.ascontiguousarray(mask)) for mask in batch]
    sized = {"spacing": spacing, "include_background": True}
    surfels = deepmind.compute_surface_distances(reference, prediction, spacing)
    edges = monai.get_mask_edges(tensors[0][0, 0], tensors[1][0, 0])
    directed = [monai.get_surface_distance(*pair, spacing=spacing) for pair in (edges, edges[::-1])]
    return {
        "MedPy overlap": [
            getattr(medpy, name)(prediction, reference)
            for name in ("dc", "jc", "sensitivity", "precision", "specificity", "ravd")
        ],
        "MedPy surface": [
            measure(prediction, reference, spacing) for measure in (medpy.hd95, medpy.assd)
        ],
        "MONAI": [
            float(monai.compute_dice(*tensors)),
            float(monai.compute_hausdorff_distance(*tensors, **sized)),
            max(np.percentile(np.asarray(part, np.float64), 95) for part in directed),
            float(monai.compute_average_surface_distance(*tensors, symmetric=True, **sized)),
            float(monai.compute_surface_dice(*tensors, [tolerance], **sized)),
        ],
        "MONAI float32 percentile": [
            float(monai.compute_hausdorff_distance(*tensors, percentile=95, **sized))
        ],
        "DeepMind": [
            *(deepmind.compute_robust_hausdorff(surfels, p) for p in (100, 95, 50)),
            deepmind.compute_surface_dice_at_tolerance(surfels, tolerance),
        ],
        "exacta HD95": [
            exacta.functional.hd95(*batch, spacing=spacing, input_format="one-hot").item()
        ],
    } | {
        f"exacta {name}": exacta_lesions(
            exacta.lesions.evaluate(*batch, spacing=spacing, input_format="one-hot", **rule), names
        )
        for name, rule in rules.items()
    }


def of_labels(prediction, reference, spacing, challenges, names):
    regions = [exacta.lesions.brats_regions(labels[None]) for labels in (prediction, reference)]
    found = {}
    for challenge in challenges:
        scores = exacta.lesions.brats2023(*regions, challenge=challenge.upper(), spacing=spacing)
        found[f"exacta BraTS {challenge}"] = [
            value for region in range(3) for value in exacta_lesions(scores, names, region)
        ]
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    requests = pickle.loads(Path(sys.argv[1]).read_bytes())
    found = [of_masks(*masks) | of_labels(*labels) for masks, labels in requests]
    Path(sys.argv[2]).write_bytes(pickle.dumps(found))
