"""The folders that fMRI pipelines write."""

import json

import numpy as np
import pytest

from bidsgate.errors import DataError, MissingInputError
from bidsgate.storage.bold_outputs import find_output
from bidsgate.storage.sidecars import output_metadata
from tests.activation.bench import save

BASE, MNI = "sub-1xnull_task-a", "space-MNI152NLin2009cAsym"
FUNC = f"sub-1xnull/func/{BASE}"


def write(root, *, series=(), maps=()):
    for names, shape in ((series, (2, 2, 2, 9)), (maps, (2, 2, 2))):
        for name in names:
            save(root / f"{name}.nii.gz", np.ones(shape), np.eye(4))


def found(root, within="", **options):
    paths = find_output(root / within, BASE, "stimulus", **options).paths
    return [path.relative_to(root).as_posix().removesuffix(".nii.gz") for path in paths]


def test_the_last_step_of_fmriprep_is_chosen_and_a_tie_is_refused(tmp_path):
    ends = ("", "_echo-1", "_space-T1w", f"_{MNI}_res-2")
    series = [f"{FUNC}{end}_desc-preproc_bold" for end in ends]
    aroma = f"{FUNC}_{MNI}_res-2_desc-smoothAROMAnonaggr_bold"
    write(tmp_path, series=[*series, aroma], maps=[f"{FUNC}_{MNI}_boldref"])
    (tmp_path / f"{FUNC}_space-fsLR_den-91k_bold.dtseries.nii").touch()
    chosen = [found(tmp_path, space=space)[0] for space in ("orig", "T1w", None)]
    assert chosen == [series[0], series[2], series[3]]
    with pytest.raises(MissingInputError, match="holds no maps"):
        found(tmp_path, kind="maps")
    with pytest.raises(MissingInputError, match="in the space MNI152Lin"):
        found(tmp_path, space="MNI152Lin")
    write(tmp_path, maps=[f"{FUNC}_contrast-{each}_stat-effect_statmap" for each in "ab"])
    with pytest.raises(DataError, match="could both be"):
        found(tmp_path)


@pytest.mark.parametrize(
    ("series", "maps"),
    [
        (["desc-denoisedSmoothed_bold", "desc-interpolated_bold"], ["stat-alff_boldmap"]),
        (["desc-optcom_bold", "desc-ICA_components", "desc-ICA_stat-z_components"], []),
        (["desc-PCA_stat-z_statmap"], ["desc-ICA_stat-z_components"]),
    ],
)
def test_the_denoised_series_is_found_beside_smoothed_ones_and_components(tmp_path, series, maps):
    series = [f"{FUNC}_{name}" for name in ("desc-denoised_bold", *series)]
    write(tmp_path, series=series, maps=[f"{FUNC}_{name}" for name in maps])
    assert found(tmp_path) == series[:1]


@pytest.mark.parametrize("feat", ["sub-1xnull.feat", f"{BASE}.feat", "sub-1xnull/func/run.feat"])
def test_a_feat_folder_gives_its_unthresholded_maps_or_its_filtered_series(tmp_path, feat):
    maps = [f"stats/{name}1" for name in ("cope", "zstat", "tstat", "varcope", "pe")]
    maps += [f"{name}_zstat1" for name in ("thresh", "rendered_thresh", "cluster_mask")]
    maps += ["reg_standard/stats/cope1", "filtered_func_data.ica/stats/zstat1", "mean_func"]
    series = ["filtered_func_data", "stats/res4d", "filtered_func_data.ica/melodic_IC"]
    write(tmp_path / feat, series=series, maps=maps)
    write(tmp_path / "sub-1xactivation.feat", maps=maps[:2])
    assert found(tmp_path) == [f"{feat}/stats/cope1", f"{feat}/stats/zstat1"]
    assert found(tmp_path, kind="series") == [f"{feat}/filtered_func_data"]
    write(tmp_path / feat, maps=["stats/cope2", "stats/zstat2"])
    named = found(tmp_path, f"{feat}/stats/cope2.nii.gz")
    assert named == [f"{feat}/stats/cope2", f"{feat}/stats/zstat2"]


def test_a_derivative_inherits_from_its_own_dataset_alone(tmp_path):
    root = tmp_path / "derivatives/tool"
    write(root, series=[f"{FUNC}_desc-preproc_bold"])
    for path, content in {
        tmp_path / "dataset_description.json": {},
        tmp_path / "task-a_bold.json": {"SliceTiming": [0, 1]},
        root / "task-a_bold.json": {"StartTime": 1, "RepetitionTime": 3},
        root / "task-b_bold.json": {"StartTime": 7},
        root / "old_bold.json": {"Units": "%"},
        root / f"{FUNC}_desc-preproc_bold.json": {"RepetitionTime": 2},
    }.items():
        path.write_text(json.dumps(content))
    metadata = output_metadata(root / f"{FUNC}_desc-preproc_bold.nii.gz")
    assert metadata == {"StartTime": 1, "RepetitionTime": 2}
