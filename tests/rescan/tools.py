"""Cases on phantoms, and predictions made from known masks without launching anything."""

from pathlib import Path

from bidsgate.engine import registry
from bidsgate.engine.group import score_all
from bidsgate.engine.participant import prepare_all
from bidsgate.storage.images import write_image, write_values
from bidsgate.storage.layout import Layout, ScanFiles


def loose_files(folder, scan, subject="sub-01"):
    paths = {name: Path(folder, f"{subject}_{name}.nii.gz") for name in scan.images}
    for name, image in scan.images.items():
        write_image(paths[name], image)
    return ScanFiles.loose(paths, subject)


def make_cases(folder, experiment, scans, **options):
    """The output's layout, and a record for each scan."""
    files = [loose_files(folder, scan, f"sub-{n:02}") for n, scan in enumerate(scans, 1)]
    layout = Layout.app(folder / "out")
    prepared = prepare_all(
        layout, files, {experiment: registry.experiment(experiment).settings(**options)}
    )
    assert prepared.failures == []
    return layout, prepared.records


def scores_of(tool, layout, records, folder, **options):
    """Score `tool(record, case)`, which gives an `Image`, or None to write nothing."""
    for record in records:
        for case in record.cases:
            if (image := tool(record, case)) is not None:
                write_values(folder / f"{case.base}.nii.gz", image)
    name = records[0].experiment
    scoring = registry.experiment(name).scoring(pred=f"{folder}/{{base}}.nii.gz", **options)
    return score_all(layout, "tool", {name: scoring}, records=records)[name]
