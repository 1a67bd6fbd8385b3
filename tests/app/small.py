"""One coarse scan, for tests of the engine that need no anatomy."""

from tests.phantoms import phantom, write_dataset

_HEAD = {"spacing_mm": 3.0, "modalities": ("FLAIR",)}


def small_dataset(path):
    return write_dataset(path, **_HEAD)


def marks():
    """A mask on its grid."""
    return phantom(**_HEAD).white_matter
