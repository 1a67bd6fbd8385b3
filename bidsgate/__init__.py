"""A recovery gate for neuroimaging pipelines.

The stages are in `bidsgate.api`, the metrics on arrays in `bidsgate.metrics`, and what a new
experiment needs in `bidsgate.plugin`.
"""


def __getattr__(name: str) -> str:
    if name == "__version__":
        from importlib.metadata import version

        globals()[name] = found = version("bidsgate")
        return found
    raise AttributeError(name)
