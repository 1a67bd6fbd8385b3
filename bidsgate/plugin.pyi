# Written by tools/write_reference.py.
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Demo, Experiment, Footprint, Maker, Scorer
from bidsgate.engine.source import Source
from bidsgate.errors import DataError, UsageError
from bidsgate.imaging.grid import Array, Grid
from bidsgate.imaging.image import Image, Scan
from bidsgate.imaging.resample import Order, resample
from bidsgate.reports.blocks import Axis, Curves, Dots, Row, Series, Table, Text
from bidsgate.reports.figure_blocks import Headline, headline_of, plots, scan_table
from bidsgate.reports.section import Section, Weakness
from bidsgate.results.base import Document, Evidence, Matrix, Record, ScanResult, Scores
from bidsgate.settings.base import Settings, option
from bidsgate.settings.channels import Channel
from bidsgate.settings.command import Argument, Command
from bidsgate.settings.common import CaseSettings
from bidsgate.settings.inputs import ANATOMICAL, ANY_IMAGES, Inputs
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.stats.figures import Figure, PerGroup, Plot, Relative, evidence_fields
from bidsgate.stats.observations import Weighted
from bidsgate.storage.cases import CaseWriter

__all__ = [
    "ANATOMICAL",
    "ANY_IMAGES",
    "Argument",
    "Array",
    "Axis",
    "CaseSettings",
    "CaseWriter",
    "Channel",
    "Command",
    "Curves",
    "DataError",
    "Demo",
    "Document",
    "Dots",
    "Evidence",
    "Experiment",
    "Figure",
    "Footprint",
    "Grid",
    "Headline",
    "Image",
    "Inputs",
    "Maker",
    "Matrix",
    "Order",
    "PerGroup",
    "Plot",
    "PredictionSettings",
    "Record",
    "Relative",
    "Row",
    "Scan",
    "ScanResult",
    "Scorer",
    "Scores",
    "ScoringContext",
    "Section",
    "Series",
    "Settings",
    "Source",
    "Table",
    "Text",
    "UsageError",
    "Weakness",
    "Weighted",
    "evidence_fields",
    "headline_of",
    "option",
    "plots",
    "resample",
    "scan_table",
]
