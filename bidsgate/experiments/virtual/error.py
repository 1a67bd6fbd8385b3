"""How far virtual patients are from experts, as benchmarks/accuracy/virtual.py measures it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Error:
    """The absolute error of a tool's mean over a cohort that no training had seen."""

    mean: float
    most: float
    """Nineteen in twenty were within this."""


DICE_ERROR = Error(mean=0.04, most=0.11)
F1_ERROR = Error(mean=0.05, most=0.14)
DICE_SCATTER = 0.1  # the SD of single scans' errors in a cohort (benchmarks/accuracy/choosing.py)
MEASURED_GENERATOR = 2  # the cases of earlier versions look otherwise

CAVEAT = (
    "These estimate the mean over your scans against expert masks, and no single scan's score. On "
    f"scanners that were left out of all training, they were off by {DICE_ERROR.mean:g} in Dice "
    f"and {F1_ERROR.mean:g} in lesion F1 on average; 19 tools in 20 were within "
    f"{DICE_ERROR.most:g} and {F1_ERROR.most:g}."
)
