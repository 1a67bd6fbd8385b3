import pytest

from bidsgate import api
from tests.longitudinal.series import COUNTS, TIMES, Series, write_baseline


@pytest.fixture(scope="session")
def baseline(tmp_path_factory):
    return write_baseline(tmp_path_factory.mktemp("baseline"))


@pytest.fixture(scope="session")
def series(baseline, tmp_path_factory):
    out = tmp_path_factory.mktemp("series")
    api.longphantom(*baseline, out=out, times=TIMES, **COUNTS)
    return Series(out)
