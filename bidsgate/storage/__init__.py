"""BIDS, NIfTI, JSON and tables: the only code that knows file names."""
