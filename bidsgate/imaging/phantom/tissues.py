"""What a phantom is made of: each tissue's brightness and its FreeSurfer label."""

from __future__ import annotations

from dataclasses import dataclass

MODALITIES = ("T1w", "FLAIR", "T2w", "PDw")
"""The channels that a phantom can have."""


@dataclass(frozen=True)
class Tissue:
    """`signals` follow `MODALITIES`, with white matter at 1. Label 0 is outside the brain."""

    name: str
    signals: tuple[float, float, float, float]
    left: int = 0
    right: int = 0

    def signal(self, modality: str) -> float:
        return self.signals[MODALITIES.index(modality)]


_WHITE = (1.0, 1.0, 1.0, 1.0)
_GREY = (0.62, 1.22, 1.45, 1.22)
_FLUID = (0.18, 0.18, 3.0, 1.3)

AIR = Tissue("air", (0.0, 0.0, 0.0, 0.0))
SKIN = Tissue("skin", (0.6, 0.8, 0.8, 0.8))
FAT = Tissue("fat", (1.4, 1.5, 1.9, 1.5))
MUSCLE = Tissue("muscle", (0.52, 0.6, 0.55, 0.8))
BONE = Tissue("bone", (0.08, 0.08, 0.1, 0.1))
MARROW = Tissue("marrow", (0.65, 0.65, 0.8, 0.7))
EYE = Tissue("eye", (0.22, 0.2, 2.8, 1.3))
CORD = Tissue("spinal cord", (0.9, 1.02, 1.05, 1.03))
OUTER_CSF = Tissue("fluid around the brain", _FLUID)

CSF = Tissue("CSF", _FLUID, 24, 24)
VENTRICLE = Tissue("Lateral-Ventricle", _FLUID, 4, 43)
WHITE_MATTER = Tissue("Cerebral-White-Matter", _WHITE, 2, 41)
CORTEX = Tissue("Cerebral-Cortex", _GREY, 3, 42)
CEREBELLAR_WHITE = Tissue("Cerebellum-White-Matter", _WHITE, 7, 46)
CEREBELLAR_CORTEX = Tissue("Cerebellum-Cortex", _GREY, 8, 47)
BRAINSTEM = Tissue("Brain-Stem", (0.95, 1.02, 1.05, 1.03), 16, 16)
THALAMUS = Tissue("Thalamus", (0.8, 1.1, 1.2, 1.12), 10, 49)
CAUDATE = Tissue("Caudate", (0.7, 1.2, 1.35, 1.2), 11, 50)
PUTAMEN = Tissue("Putamen", (0.75, 1.12, 1.22, 1.17), 12, 51)
PALLIDUM = Tissue("Pallidum", (0.88, 0.88, 0.85, 1.0), 13, 52)
HIPPOCAMPUS = Tissue("Hippocampus", (0.64, 1.27, 1.5, 1.24), 17, 53)
AMYGDALA = Tissue("Amygdala", (0.65, 1.25, 1.45, 1.22), 18, 54)
LESION = Tissue("WM-hypointensities", (0.68, 1.8, 2.0, 1.4), 77, 77)

ALL_WHITE = (WHITE_MATTER, CEREBELLAR_WHITE, BRAINSTEM, LESION)
LABELLED = (
    *ALL_WHITE,
    *(CSF, VENTRICLE, CORTEX, CEREBELLAR_CORTEX),
    *(THALAMUS, CAUDATE, PUTAMEN, PALLIDUM, HIPPOCAMPUS, AMYGDALA),
)

LABEL_NAMES = {
    label: tissue.name if tissue.left == tissue.right else f"{side}-{tissue.name}"
    for tissue in LABELLED
    for side, label in (("Left", tissue.left), ("Right", tissue.right))
}
