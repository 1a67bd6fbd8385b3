"""How far virtual patients are from experts, as docs/validation/virtual.md measures it."""

DICE_ERROR = 0.05
"""The mean absolute error of a tool's Dice over a cohort."""
