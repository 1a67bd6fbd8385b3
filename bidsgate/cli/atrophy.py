"""`inject-atrophy` and `score-atrophy`."""

from typing import Any

from bidsgate.cli.lesions import add_inject_arguments, add_score_arguments
from bidsgate.cli.parser import Command, report


def _inject(options: dict[str, Any]) -> int:
    from bidsgate.api import inject_atrophy

    prepared = inject_atrophy(**options)
    if prepared.records:
        print(f"Scans with atrophy in {options['out']}: {len(prepared.records)}")
        before, after = prepared.records[0].visit_sets[0].cases
        print(f"Run the tool on every case: {before.base} is the before of {after.base}")
    return report(prepared.failures)


def _score(options: dict[str, Any]) -> int:
    from bidsgate.api import score_atrophy

    scores = score_atrophy(**options)
    for result in scores.results:
        for pair in result.score.pairs:
            verdict = f"error {pair.error_pct:+.2f} points"
            if pair.recovery is not None:
                verdict = f"recovery {pair.recovery:.2f}"
            print(
                f"{result.scan} {pair.condition}: injected {pair.injected_change_pct:+.2f} %, "
                f"measured {pair.measured_change_pct:+.2f} %, {verdict}"
            )
    pooled = scores.summary
    if pooled and pooled.smallest_detectable_change_pct is not None:
        print(
            f"Slope {pooled.slope:.2f}, intercept {pooled.intercept_pct:+.2f} %, smallest "
            f"detectable change {pooled.smallest_detectable_change_pct:.2g} % (a lower bound)"
        )
    print(f"{options['out']}/scorecard_atrophy.html")
    return report(scores.failures)


COMMANDS = {
    "inject-atrophy": Command(lambda parser: add_inject_arguments(parser, "atrophy"), _inject),
    "score-atrophy": Command(lambda parser: add_score_arguments(parser, "atrophy"), _score),
}
