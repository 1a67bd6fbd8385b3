"""What `compare` makes of two tools' scores of one experiment."""

from bidsgate.engine.registry import experiment
from bidsgate.stats.contrasts import Paired, contrasts


def worse(first, later):
    """The names of the figures in which the later tool is a regression."""
    pairs = list(zip(first.results, later.results, strict=True))
    checks = experiment(first.experiment).section.checks
    found = contrasts([Paired.of(first.experiment, check, pairs) for check in checks])
    return {each.name for each in found if each.finding == "worse"}
