"""Run by the peers' interpreter: `metric_peers.py time|once PREDICTION REFERENCE`.

`time` prints each call's least time on C-ordered arrays in memory, which suit the peers best.
`once` scores BraTS 2023 once, to be timed as a whole process.
"""

import sys
import timeit

import nibabel as nib
import numpy as np
from exacta import functional, lesions


def main(mode, *paths):
    images = [nib.load(path) for path in paths]
    spacing = tuple(map(float, images[0].header.get_zooms()))
    labels = [np.ascontiguousarray(image.dataobj)[None] for image in images]

    def brats():
        regions = map(lesions.brats_regions, labels)
        return lesions.brats2023(*regions, challenge="GLI", spacing=spacing)

    if mode == "once":
        print(brats())
        return

    import torch
    from monai.metrics import compute_hausdorff_distance

    masks = [(each > 0)[None] for each in labels]
    given = {"spacing": spacing, "input_format": "one-hot"}
    rule = {"matching": "greedy", "connectivity": 3, "threshold": 0.1, "missed_distance": 374}
    calls = {
        "HD95\texacta": lambda: functional.hd95(*masks, **given),
        "HD95\tMONAI": lambda: compute_hausdorff_distance(
            *map(torch.from_numpy, masks), include_background=True, percentile=95, spacing=spacing
        ),
        "Lesion-wise\texacta": lambda: lesions.evaluate(*masks, **given, **rule),
        "BraTS 2023\texacta": brats,
    }
    for name, call in calls.items():
        print(f"{name}\t{min(timeit.repeat(call, number=1, repeat=5))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
