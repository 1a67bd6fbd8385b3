"""The scan that lesions are put into: one survey of it, and one way to paint it.

host = Host(scan, anatomy)
canvas = Canvas(scan, host.intensities)
"""

from bidsgate.transforms.host.painting import Canvas, Painted
from bidsgate.transforms.host.survey import Host

__all__ = ["Canvas", "Host", "Painted"]
