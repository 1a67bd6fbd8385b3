"""`--budget`, and asking for more cases."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bidsgate import api
from bidsgate.engine.budget import runs_per_scan, within_budget
from bidsgate.engine.registry import experiment
from bidsgate.errors import UsageError
from bidsgate.storage.images import read_values, write_values
from tests.app.helpers import QUICK, run, tree
from tests.app.small import marks, small_dataset

LESION_EXPERIMENTS = ("virtual", "lesions", "limits", "rescan", "robustness", "longitudinal")


def defaults(names):
    return {name: experiment(name).settings() for name in names}


def counts(settings):
    return np.array([experiment(name).count_cases(each) for name, each in settings.items()])


@given(st.sets(st.sampled_from([*LESION_EXPERIMENTS, "atrophy"]), min_size=1), st.integers(16, 80))
def test_it_is_never_exceeded_and_more_takes_nothing_away(names, budget):
    less, more = (within_budget(defaults(sorted(names)), b, {}) for b in (budget, budget + 1))
    assert runs_per_scan(less) <= budget
    assert (counts(less) <= counts(more)).all()


def test_all_lesion_experiments_fit_in_twenty_with_every_corruption():
    chosen = within_budget(defaults(LESION_EXPERIMENTS), 20, {})
    assert runs_per_scan(chosen) <= 20
    assert experiment("robustness").count_cases(chosen["robustness"]) >= 2 + 11


def test_an_option_that_was_given_is_not_cut():
    settings = {"rescan": experiment("rescan").settings(k=5)}
    with pytest.raises(UsageError, match="at least 5"):
        within_budget(settings, 4, {"k": 5})


def test_a_larger_budget_adds_only_the_new_cases_and_a_lower_one_reuses_them(tmp_path):
    bids, out, whole = small_dataset(tmp_path / "bids"), tmp_path / "out", tmp_path / "whole"
    flags = ("participant", "--experiments", "rescan", QUICK)
    assert run(bids, out, *flags, "--budget", 2) == 0
    first = {path: path.stat().st_mtime_ns for path in out.glob("sourcedata/**/*.nii.gz")}
    assert (run(bids, out, *flags, "--budget", 3), run(bids, whole, *flags)) == (0, 0)
    assert tree(out / "sourcedata") == tree(whole / "sourcedata")
    assert {path: path.stat().st_mtime_ns for path in first} == first
    every = {path: path.stat().st_mtime_ns for path in out.glob("sourcedata/**/*.nii.gz")}
    for budget in (2, 3):
        options = {"budget": budget, "skip_bids_validator": True, "pipeline": f"on{budget}"}
        api.participant(bids, out, experiments="rescan", cmd="echo 12 > {out}", **options)
        assert len(list(out.glob(f"derivatives/on{budget}/sub-*"))) == budget
        assert {path: path.stat().st_mtime_ns for path in every} == every


def test_an_extra_input_moves_with_its_case(tmp_path):
    write_values(tmp_path / "marks.nii.gz", marks())
    options = {"experiments": "rescan", "reposition": True, "skip_bids_validator": True}
    options |= {"extra_input": f"marks={tmp_path}/marks.nii.gz", "cmd": "cp {marks} {out}"}
    bids, out = small_dataset(tmp_path / "bids"), tmp_path / "out"
    (record,) = api.participant(bids, out, **options).records
    copies = [read_values(out / case.extras["marks"].path).data > 0 for case in record.cases]
    assert not any(np.array_equal(copy, marks().data) for copy in copies)
    (card,) = api.group(bids, out)  # which undoes each movement
    assert card.evidence["rescan"]["mean_dice"] > 0.8
