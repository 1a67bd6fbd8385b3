"""Scores of the `lesions` experiment."""

from pydantic import field_validator

from bidsgate.results.base import Evidence, ScanResult, Scores
from bidsgate.results.cases import CLEAN
from bidsgate.results.lesions import LesionScore, Tally
from bidsgate.results.untouched import UntouchedOutput


class InjectionEvidence(Evidence):
    """`evidence.injection` of a segcard."""

    twin: bool
    outcomes: dict[str, int]
    """How many lesions ended each way."""
    by_size: dict[str, Tally]
    by_height: dict[str, Tally]
    by_location: dict[str, Tally]
    by_location_and_size: dict[str, dict[str, Tally]]
    """Large lesions fit in few places, so locations are compared within a size bin."""
    by_region: dict[str, Tally] = {}


class LesionScores(Scores[LesionScore, InjectionEvidence]):
    """`scores_lesions.json`."""

    @field_validator("results")
    @classmethod
    def _with_untouched(
        cls, results: list[ScanResult[LesionScore]]
    ) -> list[ScanResult[LesionScore]]:
        """Version 2 kept the output on the twin in the score itself."""
        upgraded = []
        for result in results:
            if result.score.untouched and not result.untouched:
                output = UntouchedOutput.of_lesions(CLEAN, result.score.untouched)
                upgraded.append(result.model_copy(update={"untouched": output}))
            else:
                upgraded.append(result)
        return upgraded


SCORES = LesionScores
