"""HD95, lesion-wise scoring and BraTS 2023 on arrays in memory, and `evaluate` on files."""

import subprocess
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.harness import BIDSGATE, DATA, Job, Timing, floor, peer, python_api, time_call
from bidsgate import metrics
from bidsgate.storage.images import read_values, write_values
from tests.metrics.pairs import imperfect, tumour

PEER_SCRIPT = Path(__file__).parent.parent / "metric_peers.py"
LESIONWISE = {"matching": "greedy", "connectivity": 3, "threshold": 0.1, "missed_distance": 374}
CALLS = {
    "HD95": metrics.hd95,
    "Lesion-wise": lambda *pair: metrics.lesionwise(*pair, **LESIONWISE).lesion_hd95,
    # The lesion-wise figures, which are all that the peer gives. `evaluate` adds the whole image's.
    "BraTS 2023": lambda *pair: [
        (region.lesions.lesion_dice, region.lesions.lesion_hd95)
        for region in metrics.score_protocol(*pair, "brats2023-gli").values()
    ],
}
PEERS = {"HD95": ("exacta", "MONAI"), "Lesion-wise": ("exacta",), "BraTS 2023": ("exacta",)}


def jobs(scratch):
    for grid, size in (("1mm", "1 mm"), ("native", "192×512×512")):
        for kind in ("scattered lesions", "one tumour"):
            files = cache(partial(_write_pair, scratch / f"metrics-{grid}-{kind}", grid, kind))
            theirs = cache(lambda files=files: _time_peers(files()))
            for feature in CALLS:
                yield Job(
                    f"{feature}, arrays",
                    f"{size}, {kind}",
                    {
                        f"{order} order": partial(_time_ours, feature, files, order)
                        for order in "FC"
                    },
                    {
                        name: lambda _, key=(feature, name), theirs=theirs: theirs()[key]
                        for name in PEERS[feature]
                    },
                )
            yield _evaluate(f"{size}, {kind}", files)
    yield Job("Lesion-wise, arrays", "1 mm, 100,000 specks", {"Python": _time_specks})
    for count in (10_000, 100_000):
        files = cache(partial(_write_specks, scratch / f"specks-{count}", count))
        yield _evaluate(f"1 mm, {count:,} specks", files, "brats2023-met")


def _write_pair(folder, grid, kind):
    """Label maps (prediction, reference) as files. Lesions are labelled as enhancing tumour."""
    expert = read_values(DATA / "expert-masks" / grid / "patient01.nii.gz")
    if kind == "one tumour":
        pair = tumour(expert.grid.shape, expert.grid.spacing_mm)
    else:
        pair = [mask * np.uint8(3) for mask in (imperfect(expert.data > 0), expert.data > 0)]
    paths = folder / "prediction.nii.gz", folder / "reference.nii.gz"
    for path, labels in zip(paths, pair, strict=True):
        write_values(path, expert.with_data(labels))
    return paths


def _time_ours(feature, files, order, _):
    images = [read_values(path) for path in files()]
    labels = [np.asarray(image.data, order=order) for image in images]
    pair = labels if feature == "BraTS 2023" else [each > 0 for each in labels]
    return time_call(lambda: CALLS[feature](*pair, images[0].grid.spacing_mm), repeats=5)


def _time_peers(files):
    lines = subprocess.check_output([peer("torch"), PEER_SCRIPT, "time", *files], text=True)
    rows = (line.split("\t") for line in lines.splitlines())
    return {(feature, name): Timing(float(seconds)) for feature, name, seconds in rows}


def _evaluate(size, files, protocol="brats2023-gli"):
    def command(out):
        prediction, reference = files()
        given = ["--pred", prediction, "--reference", reference, "--out", out]
        return [BIDSGATE, "evaluate", *given, "--protocol", protocol]

    return Job(
        f"evaluate, {protocol}",
        size,
        {
            "command": command,
            "Python": lambda out: python_api("evaluate", *files()[::-1], out, protocol=protocol),
        },
        {"exacta": lambda _: [peer("torch"), PEER_SCRIPT, "once", *files()]}
        if protocol == "brats2023-gli"
        else {},
        lambda out: floor(files())(out),
    )


def _speckle(prediction, count, label):
    sites = prediction[::2, ::2, ::2]
    sites.flat[np.random.default_rng(0).choice(sites.size, count, replace=False)] = label


def _write_specks(folder, count):
    prediction, reference = _write_pair(folder, "1mm", "scattered lesions")
    image = read_values(prediction)
    _speckle(labels := image.data.copy(), count, 3)
    write_values(prediction, image.with_data(labels))
    return prediction, reference


def _time_specks(_):
    reference = read_values(DATA / "expert-masks/1mm/patient01.nii.gz").data > 0
    _speckle(prediction := imperfect(reference), 100_000, True)
    return time_call(lambda: metrics.lesionwise(prediction, reference, 1, **LESIONWISE).table())
