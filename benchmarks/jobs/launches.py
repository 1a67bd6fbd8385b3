"""What bidsgate adds to each launch, on a 1 mm scan, with `cp` of a mask as the tool.

The floor is that command alone. Containers are timed if DOCKER_HOST and BASE_IMAGE are set.
"""

import json
import os
import subprocess

from benchmarks.harness import DATA, Job, time_call
from bidsgate import api
from bidsgate.engine.launching import Launcher
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage.layout import Layout

MASK = DATA / "ms-1mm/derivatives/expert/sub-19/anat/sub-19_label-L_mask.nii.gz"
COPY = f"test -e {{flair}} && cp {MASK} {{out}}"
DESCRIPTOR = {
    "name": "copy",
    "description": "Copies a mask",
    "tool-version": "1",
    "schema-version": "0.5",
    "command-line": f"test -e [SCAN] && cp {MASK} mask.nii.gz",
    "inputs": [{"id": "scan", "name": "scan", "type": "File", "value-key": "[SCAN]"}],
}


def jobs(scratch):
    top = scratch / "launches"
    options = {"experiments": ["rescan"], "participant_label": ["19"], "skip_bids_validator": True}
    (record,) = api.participant(DATA / "ms-1mm", top, **options).records
    first, *others = record.cases
    (scratch / "copy.json").write_text(json.dumps(DESCRIPTOR))

    def ours(**tool):
        def run(out):
            launcher = Launcher(Layout.app(top), ToolSettings(rerun=True, **tool), 1, out)
            assert launcher.run(first).reason is None  # with what is done once for all launches
            cases = iter(others)
            return time_call(lambda: launcher.run(next(cases)), len(others))

        return {"a launch": run}

    def bare(*start):
        def run(out):
            return time_call(lambda: subprocess.run([*start, "cp", MASK, out], check=True), 3)

        return run

    yield Job("launch, --cmd", "1 mm", ours(cmd=COPY), floor=bare())
    described = ours(cmd="scan={flair}", boutiques=scratch / "copy.json")
    yield Job("launch, --boutiques", "1 mm", described, floor=bare())
    if os.environ.get("DOCKER_HOST") and (image := os.environ.get("BASE_IMAGE")):
        mounts = (f"-v={path}:{path}" for path in (scratch, MASK))
        alone = bare("docker", "run", "--rm", "--network=none", *mounts, image)
        contained = ours(cmd=COPY, docker=image, mount=[f"{MASK}:{MASK}"])
        yield Job("launch, --docker", "1 mm", contained, floor=alone)
