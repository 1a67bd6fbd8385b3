"""What earlier releases stored. An archive is never remade: `store_results.py` adds one."""

import json
import tarfile
from pathlib import Path

import pytest


def unpack(archive_name, folder):
    with tarfile.open(Path(__file__).with_name(f"{archive_name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def read(path):
    return json.loads(path.read_text())


def differences(now, then, path=""):
    """The paths of the stored values that are lost or changed. Keys may have been added."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from differences(now.get(key, "absent"), value, f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        for place, (new, old) in enumerate(zip(now, then, strict=True)):
            yield from differences(new, old, f"{path}.{place}")
    elif isinstance(then, float):
        if now != pytest.approx(then, rel=1e-3, abs=1e-6):
            yield f"{path}: {then} became {now}"
    elif now != then:
        yield f"{path}: {then} became {now}"
