"""What a reference mask says, read one way for every experiment."""

from __future__ import annotations

from bidsgate.imaging import Image
from bidsgate.metrics.protocols import PROTOCOLS, Protocol, check_labels
from bidsgate.storage.segmentations import Segmentation


def reference_labels(reference: Segmentation, protocol: Protocol) -> Image:
    """The reference as a protocol takes it: a mask, or labels that all belong to the protocol."""
    labelled = reference.content == "labels" or reference.present == [protocol.erased]
    if reference.chosen or not (labelled or protocol.regions):
        return reference.mask
    image = reference.whole
    what = str(reference.path)
    check_labels(protocol, reference.present, what, prescribed=True, options="--reference-label")
    return image


def reference_mask(reference: Segmentation, protocol: str) -> tuple[Image, Image | None]:
    """The truth as one mask, and the voxels in which the protocol does not judge a prediction."""
    image = reference_labels(reference, PROTOCOLS[protocol])
    erased = PROTOCOLS[protocol].erased
    if erased is not None:
        ignored = image.data == erased
        if ignored.any():
            return image.with_data((image.data != 0) & ~ignored), image.with_data(ignored)
    return image.with_data(image.data != 0), None
