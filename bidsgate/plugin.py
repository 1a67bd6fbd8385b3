"""All that a package needs to add an experiment, besides `bidsgate.metrics`.

Each name is imported on first use, so a plug-in's `__init__.py` that takes only those of the first
group keeps `--help` quick. Editors and type checkers read `plugin.pyi`, which
`tools/write_reference.py` writes from the table below.
"""

from importlib import import_module
from typing import Any

# By the file of a plug-in that needs them: the modules, and the names that each gives.
NAMES_BY_FILE = {
    "__init__.py": {
        "engine.experiment": ("Experiment", "Footprint"),
        "settings.base": ("Settings", "option"),
        "settings.common": ("CaseSettings",),
        "settings.prediction": ("PredictionSettings",),
        "settings.inputs": ("Inputs", "ANATOMICAL", "ANY_IMAGES"),
        "settings.channels": ("Channel",),
        "settings.command": ("Command", "Argument"),
    },
    "make.py": {
        "engine.experiment": ("Maker",),
        "engine.source": ("Source",),
        "storage.cases": ("CaseWriter",),
        "imaging.image": ("Scan", "Image"),
        "imaging.grid": ("Grid", "Array"),
        "imaging.resample": ("resample", "Order"),
        "errors": ("DataError", "UsageError"),
    },
    "records.py": {
        "results.base": ("Record", "Document", "Evidence", "Scores", "ScanResult", "Matrix"),
    },
    "score.py": {
        "engine.experiment": ("Scorer",),
        "engine.context": ("ScoringContext",),
        "stats.figures": ("evidence_fields",),
    },
    "report.py": {
        "stats.figures": ("Figure", "Plot", "Relative", "PerGroup"),
        "stats.observations": ("Weighted",),
        "reports.section": ("Section", "Weakness"),
        "reports.figure_blocks": ("Headline", "headline_of", "plots", "scan_table"),
        "reports.blocks": ("Text", "Table", "Dots", "Row", "Curves", "Series", "Axis"),
    },
    "demo.py": {"engine.experiment": ("Demo",)},
}


def _modules_by_name() -> dict[str, str]:
    found = {}
    for modules in NAMES_BY_FILE.values():
        for module, names in modules.items():
            found |= dict.fromkeys(names, f"bidsgate.{module}")
    return found


MODULES_BY_NAME = _modules_by_name()
__all__ = list(MODULES_BY_NAME)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in MODULES_BY_NAME:
        raise AttributeError(f"bidsgate.plugin has no {name}")
    return getattr(import_module(MODULES_BY_NAME[name]), name)
