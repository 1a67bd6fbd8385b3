"""Tiny cases to launch tools on."""

import time
from pathlib import Path

import numpy as np
import psutil

from bidsgate.engine.launching import Launcher
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.results.cases import CaseManifest
from bidsgate.settings.common import Resources
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.layout import Layout, ScanFiles
from bidsgate.storage.records import write_record

COPY = "cp {flair} {out}"
COUNT = "echo {base} >> calls.txt"


class Bench:
    """An output folder with a clean twin, a changed case and its truth."""

    def __init__(self, folder, name="out", modalities=("T1w", "FLAIR"), subject="sub-01"):
        self.layout, self.work = Layout.app(folder / name), folder / "work"
        self.modalities = modalities
        self.files = ScanFiles.loose({m: Path(f"{m}.nii") for m in modalities}, subject)
        self.writer = CaseWriter(self.layout, self.files, "lesions", self.layout.top)
        self.clean, self.changed = self.case("clean", 1), self.case("lesions", 2)
        self.writer.truth_image("lesions", "dseg", self.scan(3).primary)

    def scan(self, seed):
        rng, grid = np.random.default_rng(seed), Grid((12, 10, 8), np.eye(4))
        values = {m: rng.integers(0, 99, grid.shape, dtype=np.int16) for m in self.modalities}
        return Scan({modality: Image(data, grid) for modality, data in values.items()})

    def case(self, condition, seed, visit=None, time_years=None):
        return self.writer.case(condition, self.scan(seed), visit, time_years)

    def record(self):
        made = {key: getattr(self.writer, key) for key in ("cases", "visit_sets", "truth")}
        return CaseManifest(
            **dict(self.files.name),
            **made,
            experiment="lesions",
            status="ready",
            bidsgate_version="1",
            generator_version=1,
            settings={},
            seed=0,
        )

    def save(self):
        write_record(self.layout.record(self.files.name, "lesions"), self.record())
        return self

    def launcher(self, cmd=None, extras=(), scoring=None, **options):
        settings = ToolSettings(cmd=cmd, **{"pipeline": "tool", **options})
        return Launcher(self.layout, settings, 1, self.work, extras, scoring)

    def run(self, cmd=None, **options):
        return self.launcher(cmd, **options).run(self.changed)

    def bytes_of(self, case, modality="FLAIR"):
        return (self.layout.root / case.images[modality].path).read_bytes()

    def written(self, name, case=None):
        return (self.layout.pipeline("tool") / (case or self.changed).base / name).read_text()


def cohort(folder, size=3):
    return [Bench(folder, subject=f"sub-0{n + 1}").save() for n in range(size)]


def run_all(benches, cmd, **options):
    """As the participant level does, for these subjects."""
    launcher = benches[0].launcher(cmd, **options)
    return launcher.run_all([each.record() for each in benches], Resources(nprocs=1))


def calls():
    """The lines that `COUNT` has written since the last call."""
    path = Path("calls.txt")
    lines = path.read_text().splitlines() if path.exists() else []
    path.write_text("")
    return lines


def wait_until(condition, seconds=60, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
