"""Confidence intervals and paired tests, with the subject as the unit."""
