"""Saved results as pages: each one offline file, with no script."""

from bidsgate.reports.card import scorecard, segcard_page
from bidsgate.reports.pages import page, subject_page

__all__ = ["page", "scorecard", "segcard_page", "subject_page"]
