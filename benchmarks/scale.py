"""How time and memory grow with the dataset: `python -m benchmarks.scale`."""

import shutil
import tempfile
from pathlib import Path

from benchmarks.harness import BIDSGATE, large_dataset, time_process
from tests.app.helpers import ONLY, predict
from tests.phantoms import write_dataset


def show(what, timing):
    print(f"| {what} | {timing.seconds:.2f} | {timing.peak_mb:.0f} |", flush=True)


def clone(folder, names):
    """Copy sub-01's files under other names: text with the name changed, images as links."""
    files = [p for p in folder.rglob("sub-01[_x]*") if p.is_file() and ".bidsgate" not in p.parts]
    for name in names:
        for path in files:
            copy = folder / str(path.relative_to(folder)).replace("sub-01", name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.name.endswith("_cases.json"):
                copy.write_text(path.read_text().replace("sub-01", name))
            elif len(names) == 1:  # a new link would count as a change to everyone's files
                shutil.copy(path, copy)
            else:
                copy.hardlink_to(path)


def subjects(first, last):
    return [f"sub-s{number}" for number in range(first, last)]


def one_participant(scratch):
    bids = write_dataset(scratch / "many")
    for first, total in ((1, 10), (10, 10_000)):
        clone(bids, subjects(first, total))
        command = [BIDSGATE, bids, scratch / "one", "participant", ONLY, "--participant-label=01"]
        runs = []
        for _ in range(3):
            runs.append(time_process(command))
            shutil.rmtree(scratch / "one")
        show(f"One participant of {total:,}", min(runs, key=lambda each: each.seconds))


def group_level(scratch):
    bids, out = write_dataset(scratch / "few"), scratch / "out"
    time_process([BIDSGATE, bids, out, "participant", ONLY])
    pred = predict(out, scratch / "pred", lambda labels: labels > 2)
    command = [BIDSGATE, bids, out, "group", "--pred", pred]
    for first, total in ((1, 100), (100, 1000), (1000, 1001)):
        for folder in (out, pred):
            clone(folder, subjects(first, total))
        if total <= 1000:
            shutil.rmtree(out / ".bidsgate")
        what = f"Group level, {total:,} subjects" if total <= 1000 else "Again, with one more"
        timing = time_process(command)
        show(f"{what} (card {(out / 'tool_segcard.html').stat().st_size / 1e6:.1f} MB)", timing)


def within_memory(scratch):
    bids = shutil.copytree(large_dataset(scratch), scratch / "three")
    clone(bids, subjects(1, 3))
    for limit in ("3G", "16G"):
        command = [BIDSGATE, bids, scratch / limit, "participant", ONLY, "--mem", limit]
        show(f"Three 0.5 mm pairs, --mem {limit}", time_process(command))


if __name__ == "__main__":
    print("| Run | Seconds | Peak MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for measure in (one_participant, group_level, within_memory):
            measure(Path(folder))
