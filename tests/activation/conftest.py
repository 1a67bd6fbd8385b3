import pytest

from tests.activation.bench import still_bench


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    """A head that keeps still, with ascending slices."""
    return still_bench(tmp_path_factory.mktemp("activation"))


@pytest.fixture(scope="session")
def corrected(bench):
    return list(bench.corrected())
