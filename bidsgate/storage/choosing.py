"""Which of a scan's several images an option means, by the words in their names.

Each preference narrows the files down, unless it would leave none. If several remain, they are
listed for the user to name one.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from bidsgate.errors import MissingInputError, NeedsOptionError
from bidsgate.settings.base import flag
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.case_names import SCAN, entities
from bidsgate.storage.images import strip_extension
from bidsgate.storage.segmentations import read_segmentation

_MOST_LISTED = 6

# As BIDS derivatives are named.
_BIDS_LESIONS = r"label-(l|lesions?|wmh)_|desc-(lesions?|wmh)_"
_BIDS_BRAIN = r"(desc|label)-brain_mask"
_BIDS_WHITE_MATTER = r"(desc|label)-wm_"
_BIDS_OTHER_TISSUE = r"(desc|label)-(gm|csf)_"
_BIDS_LABELS = r"_dseg$"

# As tools name their files.
_LESIONS = r"label-l_|lesion|(?<![a-z])(wmh|p?les|lst)(?![a-z])"
_BRAIN_MASK = r"brain[-_]?mask|(desc|label)-brain|[-_]bet[-_]mask"
_ANATOMY = r"(brain|(?<![a-z])(bet|gm|wm|csf))[-_]?(mask|probseg)$"
_SEGMENTATION = r"mask|seg|label|bin|pred|result|output"
_PROBABILITIES = r"prob|posterior|logit|(?<![a-z])(pve|soft|ples)(?![a-z])"
_REFERENCE = r"truth|manual|expert|consensus|(?<![a-z])(gt|ref|reference)(?![a-z])"


@dataclass(frozen=True)
class _Preference:
    """For the names that hold an expression or, unless `wanted`, for those that lack it."""

    expression: str
    wanted: bool = True


_PREFERENCES = {
    "mask": [_Preference(_BIDS_BRAIN)],
    "wm_mask": [_Preference(_BIDS_WHITE_MATTER)],
    "dseg": [_Preference(_BIDS_LABELS)],
    "regions": [_Preference(_BIDS_LABELS)],
    "region": [_Preference(_BIDS_LABELS)],
    "place_in": [],
}
_OF_OTHER_OPTIONS = {
    "mask": (_BIDS_LESIONS, _BIDS_OTHER_TISSUE, _BIDS_WHITE_MATTER),
    "wm_mask": (_BIDS_LESIONS, _BIDS_OTHER_TISSUE, _BIDS_BRAIN),
    "lesion_mask": (_BIDS_BRAIN, _BIDS_OTHER_TISSUE, _BIDS_WHITE_MATTER),
}


def is_of_another_kind(path: Path, option: str) -> bool:
    """Whether its name says so. It must not stand in where a scan's own mask is absent."""
    return any(re.search(each, path.name.lower()) for each in _OF_OTHER_OPTIONS.get(option, ()))


def choose(
    candidates: list[Path], option: str, wanted: str, reading: PredictionSettings | None = None
) -> Path:
    """The one image that an option takes, among those of the scan or case called `wanted`."""
    reading = reading or PredictionSettings()
    words = {path: _own_words(path, wanted) for path in candidates}
    scans = [path for path in candidates if re.search(SCAN, words[path])]
    if option == "image":  # any scan will do, and lesions show best on a FLAIR
        flairs = [path for path in scans if re.search("flair|t2f", words[path])]
        return (flairs or scans or candidates)[0]

    left = candidates
    if option != "extra_input":
        left = [path for path in candidates if path not in scans]
        left = left or _masks_named_as_scans(scans, option, wanted)
    for each in _preferences(option, reading):
        preferred = [p for p in left if bool(re.search(each.expression, words[p])) == each.wanted]
        left = preferred or left
    if len(left) > 1:
        raise _several(left, option, wanted)

    (chosen,) = left
    is_anatomy = re.search(_ANATOMY, words[chosen]) and not re.search(_LESIONS, words[chosen])
    if option == "pred" and reading.tool_kind == "lesions" and is_anatomy:
        raise MissingInputError(
            f"no --pred for {wanted}: by its name, {chosen} marks no lesions; check that the "
            "tool's mask was written, or name this file with --pred or --tool-output"
        )
    return chosen


def _own_words(path: Path, case: str) -> str:
    """A file's stem without its case's labels, since sub-01xlesions says nothing of its content."""
    labels = [re.escape(label) for key, label in entities(case).items() if key in ("sub", "ses")]
    whole_word = rf"(?<![^\W_])({'|'.join(labels)})(?![^\W_])"
    return re.sub(whole_word, "", strip_extension(path.name) or "").lower()


def _masks_named_as_scans(scans: list[Path], option: str, wanted: str) -> list[Path]:
    """Some tools name their output as its scan was named, so there the voxels decide."""
    contents = ["mask", "labels"]
    if option == "pred":  # among a dataset's scans, one that was scaled to 1 would pass for these
        contents.append("probabilities")
    masks = [path for path in scans if read_segmentation(path).content in contents]
    if not masks:
        raise MissingInputError(
            f"no {flag(option)} for {wanted}: {scans[0]} is a scan, not a mask; check that the "
            "mask was written, or give a pattern that names it"
        )
    return masks


def _preferences(option: str, reading: PredictionSettings) -> list[_Preference]:
    if option != "pred":
        return _PREFERENCES.get(option, [_Preference(_BIDS_LESIONS)])
    # A reference beside the output would pass for a perfect one.
    no_reference = _Preference(_REFERENCE, wanted=False)
    graded_for_a_threshold = _Preference(_PROBABILITIES, wanted=reading.threshold is not None)
    if reading.tool_kind == "structure":
        return [
            no_reference,
            _Preference(_LESIONS, wanted=False),
            graded_for_a_threshold,
            _Preference(_SEGMENTATION),
            _Preference("mask"),
        ]
    if reading.tool_kind == "labels":
        return [
            no_reference,
            graded_for_a_threshold,
            _Preference(_BRAIN_MASK, wanted=False),
            _Preference("seg|label|parc"),
            _Preference("dseg$"),
        ]
    return [
        no_reference,
        _Preference(_LESIONS),
        _Preference(f"{_BRAIN_MASK}|uncertain", wanted=False),
        graded_for_a_threshold,
        _Preference(_SEGMENTATION),
    ]


def _several(paths: list[Path], option: str, wanted: str) -> NeedsOptionError:
    listed = ", ".join(map(str, paths[:_MOST_LISTED]))
    if len(paths) > _MOST_LISTED:
        listed += ", …"
    remedy = "give a pattern that names one"
    if option == "pred":
        remedy += ", or --tool-output for a tool that bidsgate runs"
    return NeedsOptionError(
        f"{len(paths)} files could be the {flag(option)} of {wanted}: {listed}; {remedy}"
    )
