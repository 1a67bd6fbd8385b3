"""One image in other storage orders."""

from itertools import permutations, product

import numpy as np
from hypothesis import strategies as st

from bidsgate.imaging import Image

ORDERS = st.sampled_from(list(product(permutations(range(3)), product((1, -1), repeat=3))))


def restored(image, order):
    """The same image, stored with its axes permuted and flipped."""
    axes, steps = order
    turned = Image(image.data.transpose(axes), image.grid.transpose(axes))
    flipped = turned.crop(tuple(slice(None, None, step) for step in steps))
    return flipped.with_data(np.asfortranarray(flipped.data))
