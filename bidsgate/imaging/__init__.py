"""Grids, images and scans in world millimetres, and what is estimated from them."""

from bidsgate.imaging.grid import Array, Box, Grid
from bidsgate.imaging.image import Image, Scan

__all__ = ["Array", "Box", "Grid", "Image", "Scan"]
