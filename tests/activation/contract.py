"""For tests/contract. With no motion and no slice timing, a copy is a perfect pipeline."""

from bidsgate.experiments.activation.demo import make_run
from tests.activation.bench import TR, save
from tests.contract.tools import Contract


def three_runs(bids):
    series, grid = make_run(1, 48, 4.0, 0.0)
    for label in ("01", "02", "03"):
        path = bids / f"sub-{label}/func/sub-{label}_task-rest_bold.nii"
        save(path, series, grid.affine, TaskName="rest", RepetitionTime=TR)
    (bids / "dataset_description.json").write_text('{"Name": "Runs", "BIDSVersion": "1.10.0"}')
    return bids


def copy_of(chosen):
    def tool(out, manifest, case, folder):
        path = out / chosen(manifest, case)["images"]["bold"]["path"]
        target = folder / f"{case['base']}_desc-preproc_bold.nii.gz"
        target.write_bytes(path.read_bytes())

    return tool


CONTRACT = Contract(
    "recovery",
    perfect=copy_of(lambda manifest, case: case),
    empty=copy_of(lambda manifest, case: manifest["cases"][-1]),
    dataset=three_runs,
    tolerance=0.02,
)
