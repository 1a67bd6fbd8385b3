"""Versioned records: everything that is saved as JSON. Nothing here computes."""
