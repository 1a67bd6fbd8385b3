"""A picture of the images that the tool read, with its labels on them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.readers import reader_for
from bidsgate.imaging import Array, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.results.base import OutputPicture
from bidsgate.results.cases import Case
from bidsgate.settings.channels import CHANNELS, STRUCTURAL
from bidsgate.storage.case_names import entities

_MOST_BALANCED = 16  # with more labels, the fullest slice has enough of them


def output_picture(
    context: ScoringContext, case: Case, channels_read: Sequence[str]
) -> OutputPicture | None:
    """The images in a row, and again below with the labels. Without `channels_read`, all of them.

    A table gets none. Nor do lesions on structural images, which their experiments picture.
    """
    from bidsgate.imaging.pictures import Panel, strip

    reader = reader_for(context, case)
    if not reader.of_anatomy and case.images.keys() <= set(STRUCTURAL):
        return None
    output = reader.read(case)
    if output.labels is None:
        return None
    titles = {name: title_of(name, case) for name in case.images}
    read = [name for name, title in titles.items() if {name, title} & set(channels_read)]
    images = {name: context.image(case, name) for name in read or titles}
    panels = [
        Panel(images[name], titles[name], window=name, labels=labels)
        for labels in (None, output.labels)
        for name in read or titles
    ]
    picture = strip(
        panels,
        context.found_brain(case, context.record.anatomy_channel),
        at_mm=_most_labelled(output.labels),
        columns=len(panels) // 2,
        caption=", ".join(titles[name] for name in read or titles),
    )
    names = {int(key): each.name for key, each in output.structures.items()}
    return OutputPicture(picture=picture, labels=names)


def title_of(name: str, case: Case) -> str:
    """What an image is: a lone enhanced T1w is kept under the plain one's name."""
    own = entities(Path(case.images[name].path).name)
    for channel in CHANNELS.values():
        if channel.stands_in_for == name and channel.has_entities(own):
            return channel.name
    return name


def _most_labelled(labels: Image) -> Array | None:
    """A point on the axial slice that shows the labels best. Small ones count for more."""
    upright = labels.canonical()
    marked = upright.crop(bounding_box(upright.data))
    if not marked.grid.size:
        return None
    present = np.unique(marked.data[::2, ::2])
    masks = [marked.data != 0]
    if 2 < len(present) <= _MOST_BALANCED:
        masks = [marked.data == value for value in present if value]
    shown = sum(np.sqrt(np.count_nonzero(mask, axis=(0, 1))) for mask in masks)
    width, depth, _ = marked.grid.shape
    return marked.grid.to_world([width / 2, depth / 2, int(np.argmax(shown))])
