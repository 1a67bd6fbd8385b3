"""What a card keeps of a mask, so that two tools can be compared without it."""

from bidsgate.results.record import Record


class MaskSketch(Record):
    """A mask's size, and some sums from which its overlap with another mask can be estimated.

    Each sum mixes voxels from all over the image, so no picture can be made from them.
    """

    volume_mm3: float
    lesions: int = 0
    """How many pieces it has, where those were counted."""
    voxels: int
    grid: str
    """A digest of the grid. Only sketches on one grid have an overlap."""
    sums: str
    """Little-endian 16-bit integers, as URL-safe base64, no part of which looks like a path."""
