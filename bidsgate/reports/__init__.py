"""Saved results as pages: each one offline file, with no script."""
