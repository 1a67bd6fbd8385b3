"""What `compare` makes of two tools' scores of one experiment."""

from bidsgate.engine.compare import compare_findings
from bidsgate.engine.segcard import Findings


def challenger(first, later):
    tools = [Findings("tool", {each.experiment: each}) for each in (first, later)]
    return compare_findings(tools).others[0]


def worse(first, later):
    """The names of the figures in which the later tool is a regression."""
    return {each.name for each in challenger(first, later).contrasts if each.finding == "worse"}
