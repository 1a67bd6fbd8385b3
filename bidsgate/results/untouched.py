"""What a card keeps of a tool's output on the untouched scans. None of it can give a picture."""

from collections.abc import Mapping
from typing import Literal, Self

from bidsgate.results.record import Record
from bidsgate.results.sketch import MaskSketch
from bidsgate.results.structures import Structure, ToolKind

UNTOUCHED = "untouched"
"""The key under a card's `evidence`."""
WHOLE_MASK = "1"
"""The key of the one structure that a mask has."""


class SketchedStructure(Structure):
    """A mask, a label or a table's column."""

    sketch: MaskSketch | None = None
    """A table has none."""
    surface_mm2: float | None = None
    """The area of its outline. A table and a lesion mask have none."""
    rescan_dice: float | None = None
    rescan_change_mm3: float | None = None
    """From the `rescan` experiment: how its outline and its volume differ between two copies."""
    expert_dice: float | None = None
    """From the `reference` experiment."""


class MarksBesideTruth(Record):
    """A lesion tool's marks on a case with added lesions, split by what the truth says of them."""

    added_mm3: float
    """The volume of the added lesions."""
    on_added: MaskSketch
    """The marks on the added lesions, or close around them."""
    false: MaskSketch | None = None
    """Those on no lesion. Null if the experiment does not know where the scan's own lesions lie."""
    unjudged: MaskSketch | None = None
    """The marks where those lie, on the untouched scan. Null likewise."""
    own_mm3: float | None = None
    """The volume of the scan's own lesions, as estimated or given. Null likewise."""


class Inspection(Record):
    """Where an output lies on its scan."""

    outside_brain_mm3: float | None = None
    """Null if no brain was found."""
    fit: float | None = None
    """How well its outline follows the image's edges, from 0 to 1."""
    mirrored: bool = False
    """Whether it would clearly fit better if it were mirrored."""
    shift_mm: float = 0.0
    """How far it would have to move to fit clearly better."""


Fault = Literal[
    "empty",
    "flooded",
    "mirrored",
    "shifted",
    "misplaced",
    "outside_brain",
    "volume",
    "other_disease",
]
"""From the worst to the mildest."""


class Suspect(Record):
    """A real scan on which the tool probably failed."""

    scan: str
    subject: str
    fault: Fault
    reason: str


class UntouchedOutput(Record):
    """A tool's output on one untouched scan."""

    read_on: str
    """The case's condition: `clean`, or that of the least changed case if there is no twin."""
    tool_kind: ToolKind
    structures: dict[str, SketchedStructure]
    """By label number, or by a column's name."""
    lesions: int | None = None
    """How many pieces a lesion mask has."""
    beside_truth: MarksBesideTruth | None = None
    inspection: Inspection | None = None
    """Only one of a card's experiments has it, and a table or an empty output has none."""

    @classmethod
    def of_lesions(cls, read_on: str, sketch: MaskSketch) -> Self:
        """From the sketch of a lesion mask, in which its pieces were counted."""
        mask = SketchedStructure(
            name="the lesion mask", volume_mm3=sketch.volume_mm3, sketch=sketch
        )
        return cls(
            read_on=read_on,
            tool_kind="lesions",
            structures={WHOLE_MASK: mask},
            lesions=sketch.lesions,
        )

    @property
    def volume_mm3(self) -> float:
        return sum(each.volume_mm3 for each in self.structures.values())

    def knowing(self, facts: Mapping[str, Mapping[str, float | None]]) -> Self:
        """With more fields filled in, for the structures of these keys."""
        structures = {
            key: each.model_copy(update=facts.get(key)) for key, each in self.structures.items()
        }
        return self.model_copy(update={"structures": structures})

    def volume_of(self, key: str) -> float:
        """A structure's volume in mm³, which is 0 if the output lacks it."""
        return self.structures[key].volume_mm3 if key in self.structures else 0.0
