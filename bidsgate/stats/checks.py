"""What an experiment declares for `compare`."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Fall:
    """A change for the worse of at least `by`, and of at least `share` of the first tool's value.

    `Fall(5, 1)` of a count is five more, and twice as many.
    """

    by: float
    share: float = 0.0

    def least(self, first: float) -> float:
        return max(self.by, self.share * abs(first))


NEVER = Fall(math.inf)


@dataclass(frozen=True)
class Check:
    """A figure that `compare` pairs between tools.

    Attributes
    ----------
    values
        From one scan's score, a value; or values by a key that is the same for every tool, such as
        a lesion's index. Only what both tools have, and is not None, is paired.
    kind
        `proportion` for truth values, `rate` for counts, `mean` for anything else.
    better
        Which way is better; or the best value, such as a lag of 0 or a ratio of 1, in which case
        the distances from it are compared.
    primary
        The experiment's one main figure. That of the first experiment on the card leads.
    collapse
        The fall on a single scan that is a regression by itself.
    large
        The fall of the mean that is a regression with any number of subjects. Without these two,
        a figure with no unit where higher is better is taken for a share of 1: it collapses when it
        loses 0.1 and three quarters (a third, if a primary mean), and a fall of 0.2 is large
        (0.1, if primary). Other figures have neither.
    exact
        It is measured almost without noise, so those two alone decide, even on one scan.
    fault
        What a worse figure means, in a sentence whose subject is the tool: "Finds fewer lesions."
        Or a function that writes it, from each scan's scores by the first tool and by the other.
    """

    name: str
    label: str
    values: Callable[[Any], float | Mapping[Hashable, float | None] | None]
    kind: Literal["proportion", "rate", "mean"]
    better: Literal["higher", "lower"] | float
    unit: str = ""
    primary: bool = False
    _: KW_ONLY
    collapse: Fall | None = None
    large: Fall | None = None
    exact: bool = False
    fault: str | Callable[[Sequence[tuple[Any, Any]]], str] = ""

    @property
    def target(self) -> float | None:
        return None if isinstance(self.better, str) else self.better

    @property
    def is_share(self) -> bool:
        return self.better == "higher" and not self.unit

    @property
    def falls(self) -> tuple[Fall, Fall]:
        """`collapse` and `large`, with their defaults."""
        if not self.is_share:
            return self.collapse or NEVER, self.large or NEVER
        collapse = Fall(0.1, 1 / 3 if self.primary and self.kind == "mean" else 0.75)
        return self.collapse or collapse, self.large or Fall(0.1 if self.primary else 0.2)

    def measured(self, value: float) -> float:
        """What is compared: the value, or its distance from the target."""
        return float(value if self.target is None else abs(value - self.target))
