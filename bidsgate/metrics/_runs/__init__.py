"""The private engine of the metrics: masks as runs of voxels, and the distances between them."""
