import json

import pytest

from bidsgate.engine.registry import experiments
from tests.golden.pinned import FOLDER, differences, measure


@pytest.mark.parametrize("name", experiments())
def test_cases_and_scores_are_those_pinned(name, tmp_path):
    now, then = measure(name, tmp_path), json.loads((FOLDER / f"{name}.json").read_text())
    assert differences(now, then) == [], f"if meant, run python -m tests.golden.pinned {name}"
