"""The brain, white matter, ventricles and cortex: estimated from a scan, or given by the user."""

from bidsgate.imaging.anatomy.estimate import Anatomy, estimate_anatomy

__all__ = ["Anatomy", "estimate_anatomy"]
