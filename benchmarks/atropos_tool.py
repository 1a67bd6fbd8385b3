"""Atropos as a tool under test, made cheap: python atropos_tool.py T1w OUT

It finds a brain by thresholding and opening, and classifies fluid (1), grey (2) and white matter
(3) in 2 mm voxels. The labels are written on the input's grid.
"""

import sys

import ants
import numpy as np
from scipy import ndimage


def classify(path, out):
    image = ants.image_read(path)
    coarse = ants.resample_image(image, (2, 2, 2), interp_type=0)
    values = coarse.numpy()
    tissue = values > 0.6 * np.median(values[values > values.mean()])
    pieces = ndimage.label(ndimage.binary_erosion(tissue, iterations=4))[0]
    core = pieces == np.bincount(pieces[pieces > 0]).argmax()
    brain = ndimage.binary_fill_holes(ndimage.distance_transform_edt(~core) <= 5.5)
    mask = coarse.new_image_like(brain.astype(np.float32))
    found = ants.atropos(a=coarse, x=mask, i="KMeans[3]", m="[0.1,1x1x1]", c="[1,0]")
    labels = ants.resample_image_to_target(found["segmentation"], image, "nearestNeighbor")
    ants.image_write(labels.clone("unsigned char"), out)


if __name__ == "__main__":
    classify(*sys.argv[1:])
