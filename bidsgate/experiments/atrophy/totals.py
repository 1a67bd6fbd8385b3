"""Which structures of a table of volumes add up to what shrank."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from bidsgate.errors import DataError
from bidsgate.results.structures import Structure
from bidsgate.storage.tables import column_name
from bidsgate.storage.volumes import VOLUME

# Names as FreeSurfer, SynthSeg, SAMSEG and tissue classifiers write them.
_TISSUE = re.compile(
    r"(^|_)(gm|wm|cc|ctx)(_|$)|gr[ae]y|white|cortex|cerebell|thalam|caudate|putamen|pallid|"
    r"hippocamp|amygdal|accumb|stem|ventral_?dc|chiasm|hypointens"
)
_NOT_TISSUE = re.compile(r"non_wm|ventricle|csf|choroid")
# FreeSurfer's measures, which mostly repeat its rows.
_MEASURE = re.compile(r"(lh|rh|total|subcort)?(cortex|gray|c\w+whitematter)vol")
_BRAIN = re.compile(r"brainsegvolnotvent|tbv|(total_|whole_)?brain(_vol\w*|_mm3|_ml|_cm3)?")
_SKULL = re.compile(r".*intra_?cranial.*|e?tiv(_\w+)?|icv(_\w+)?|maskvol")
_LIKE = (0.6, 1.4)  # a total this near to the true volume can be that of the same thing
_NAMED = 4  # structures in a message


def total_of(
    path: Path, structures: Mapping[str, Structure], measures: str, true_mm3: float
) -> list[str]:
    """`measures` is the truth that is meant: `region`, `tissue` or `mask`."""
    if len(structures) == 1:
        return list(structures)
    names = {key: column_name(each.name) for key, each in structures.items()}
    whole = _SKULL if measures == "mask" else _BRAIN
    choices = []
    if measures != "region":  # no name tells which structures a user's region holds
        choices = [[key] for key, name in names.items() if whole.fullmatch(name)]
    if measures == "tissue":
        choices.insert(0, _tissues(names))
    for keys in choices:
        if is_like(sum(structures[key].volume_mm3 for key in keys), true_mm3):
            return keys
    what = {"region": "the region", "tissue": "the brain's tissue", "mask": "the brain mask"}
    raise DataError(
        f"{path}: which of its {len(structures)} structures add up to {what[measures]} is not "
        f"clear from their names; name them with --pred-column, as {next(iter(names.values()))}"
    )


def refuse_part(path: Path, counted: Mapping[str, Structure], true_mm3: float) -> None:
    """Refuse named structures that are only a part of the brain, which shrinks unevenly.

    Against the whole brain's change, an exact measure of the cortex would seem to miss a quarter.
    """
    if list(counted) == [VOLUME]:
        return  # it has no name, so it is scored, and the card doubts it if it is far off
    if is_like(sum(each.volume_mm3 for each in counted.values()), true_mm3):
        return
    names = ", ".join(each.name for each in list(counted.values())[:_NAMED])
    raise DataError(
        f"{path}: the volume of {names} is far from the whole brain's {true_mm3 / 1000:,.0f} ml, "
        "and a part's true change is not known; give all grey and white matter, or the tool's "
        "label map, or shrink that part alone with --region"
    )


def is_like(volume: float, true_mm3: float) -> bool:
    """The volume may be in mm³ or in ml."""
    return any(_LIKE[0] < volume * unit / true_mm3 < _LIKE[1] for unit in (1, 1000))


def _tissues(names: Mapping[str, str]) -> list[str]:
    """Every piece of grey and white matter, once."""
    parts = {
        key: name
        for key, name in names.items()
        if _TISSUE.search(name) and not (_NOT_TISSUE.search(name) or _MEASURE.fullmatch(name))
    }

    def matching(pattern: str, among: Mapping[str, str]) -> list[str]:
        return [key for key, name in among.items() if re.search(pattern, name)]

    totals = matching(r"^total_", parts)
    if totals:
        return totals if len(totals) > 1 else [key for key in parts if key not in totals]
    # aseg.stats has no rows for cortex and white matter, which it measures between surfaces.
    added, within = [], []
    if matching("cerebral_cortex", parts):
        within += matching("^ctx_", parts)
    elif not matching("^ctx_", parts):
        added += matching("^[lr]hcortexvol", names) or matching("^cortexvol", names)
    if not matching("cerebral_white|^wm_[lr]h", parts):
        white = matching(r"^[lr]hc\w+whitemattervol", names) or matching(
            r"^c\w+whitemattervol", names
        )
        added += white
        if white:
            within += matching("^cc_|wm_hypointens", parts)
    return [*added, *(key for key in parts if key not in within)]
