"""Saved results as pages: each one offline file, with no script."""

from bidsgate.reports.card import scorecard
from bidsgate.reports.pages import page, subject_page, write_index

__all__ = ["page", "scorecard", "subject_page", "write_index"]
