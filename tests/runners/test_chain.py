"""`containers/chain`, with a script in the engine's place."""

import os
import subprocess

from tests.outside import ROOT


def test_the_segmenter_gets_no_inherited_mount_and_no_earlier_output(tmp_path):
    engine = tmp_path / "apptainer"
    engine.write_text('#!/bin/sh\necho "${APPTAINER_BIND:-none}"\n')
    engine.chmod(0o755)
    (earlier := tmp_path / "out/derivatives/tool/old.nii").parent.mkdir(parents=True)
    earlier.touch()

    def chain():
        command = [ROOT / "containers/chain", "apptainer", "gate.sif", "tool.sif", ".", "out"]
        given = {"PATH": f"{tmp_path}:{os.defpath}", "APPTAINER_BIND": "/data"}
        done = subprocess.run(command, cwd=tmp_path, env=given, capture_output=True, check=False)
        return done.returncode, done.stdout.split()

    assert chain() == (66, [b"/data"])  # without cases, the folder may be someone else's
    assert earlier.exists()
    (tmp_path / "out/sourcedata/cases").mkdir(parents=True)
    assert chain() == (0, [b"/data", b"none", b"/data"])
    assert not earlier.exists()
