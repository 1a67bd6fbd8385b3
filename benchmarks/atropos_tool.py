"""Atropos as a tool under test, made cheap: python atropos_tool.py T1w BRAIN_MASK OUT

It classifies fluid (1), grey (2) and white matter (3) in 2 mm voxels. The labels are written on the
input's grid.
"""

import sys

import ants
import numpy as np


def classify(path, mask_path, out):
    image = ants.image_read(path)
    coarse = ants.resample_image(image, (2, 2, 2), interp_type=0)
    mask = ants.resample_image_to_target(ants.image_read(mask_path), coarse, "nearestNeighbor")
    # Or bright vessels would become a class of their own.
    brightest = np.percentile(coarse.numpy()[mask.numpy() > 0], 99)
    coarse = coarse.new_image_like(np.minimum(coarse.numpy(), brightest))
    found = ants.atropos(a=coarse, x=mask, i="KMeans[3]", m="[0.1,1x1x1]", c="[1,0]")
    labels = ants.resample_image_to_target(found["segmentation"], image, "nearestNeighbor")
    ants.image_write(labels.clone("unsigned char"), out)


if __name__ == "__main__":
    classify(*sys.argv[1:])
