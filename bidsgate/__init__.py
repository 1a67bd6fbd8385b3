"""A recovery gate for neuroimaging pipelines.

The stages are in `bidsgate.api`, and the metrics on arrays in `bidsgate.metrics`.
"""


def __getattr__(name: str) -> str:
    if name == "__version__":
        from importlib.metadata import version

        globals()[name] = found = version("bidsgate")
        return found
    raise AttributeError(name)
