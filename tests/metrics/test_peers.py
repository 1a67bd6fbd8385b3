import numpy as np
import pytest

from tests.metrics.agreement import expert_pair, largest_differences, random_pair
from tests.outside import DATA


@pytest.mark.peers
@pytest.mark.data
def test_values_agree_with_exacta_medpy_monai_and_deepmind(tmp_path):
    masks = DATA / "expert-masks"
    pairs = [
        *map(random_pair, range(12)),
        expert_pair(masks / "1mm/patient01.nii.gz", np.s_[:50, 30:110, 30:90]),
        expert_pair(masks / "1mm/patient14.nii.gz", np.s_[:50, :80, 20:80]),
        expert_pair(masks / "native/patient01.nii.gz", np.s_[20:60, 60:150, 110:190]),
    ]
    differences = largest_differences(pairs, tmp_path)
    # MONAI rounds the percentile's rank to float32. Its distances themselves are held to 1e-6.
    assert differences.pop("MONAI float32 percentile") < 1e-4
    assert len(differences) == 18
    assert {name: gap for name, gap in differences.items() if gap > 1e-6} == {}
