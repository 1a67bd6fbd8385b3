"""The real scans on which a tool probably failed, from stored results. Nothing here reads an image.

docs/choosing.md gives the rules in words, and docs/validation/choosing.md how they fare.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from bidsgate.results.base import ScanResult, Scores
from bidsgate.results.cases import CLEAN
from bidsgate.results.structures import MOST_LESION_MM3, ORGAN_MM3
from bidsgate.results.untouched import (
    Fault,
    Inspection,
    MarksBesideTruth,
    Suspect,
    UntouchedOutput,
)
from bidsgate.settings.prediction import BRATS
from bidsgate.stats.repeatability import SD_PER_MAD

_DISEASES = {"mass": "a tumour or a large stroke", "cavity": "a cavity"}
_FEWEST_SCANS = 3  # in which a median tells the odd one from the others

_VISIBLE_LOAD_MM3 = 200  # on a scan with less, an empty lesion mask may be right
_LOAD_FACTOR = 4.0  # by which a lesion volume must differ from what virtual patients suggest
_LOAD_SLACK_MM3 = 1000  # added to both, since small volumes differ by large factors
_FLOOD_MM3 = 50_000  # beyond `_LOAD_FACTOR` times the scan's load, whatever the tool does elsewhere

_OUTSIDE_MM3 = 500
_OUTSIDE_SHARE_OF_ANATOMY = 0.02  # a brain's outline runs beside ours all the way round
_OUTSIDE_FACTOR = 3.0  # over what the tool leaves outside the other brains
_NO_FIT, _GOOD_FIT = 0.25, 0.6

# How much the logarithm of a volume varies between people, until the cohort shows otherwise.
_SPREAD_OF_LESIONS, _SPREAD_OF_PARTS, _SPREAD_OF_ORGANS = 1.0, 0.25, 0.1
_SPREAD_WORTH_SCANS = 3
_SPECK_MM3 = 500  # smaller labels come and go
_ODD_SDS = 3.5  # the usual limit for a score that rests on the median absolute deviation
_ODD_SDS_PER_LOG_COUNT = 0.4  # among many structures, one is odd by chance


@dataclass(frozen=True)
class _Finding:
    fault: Fault
    reason: str
    at_stake_mm3: float


@dataclass(frozen=True)
class _Scan:
    """What is known of the output on one scan."""

    output: UntouchedOutput
    inspection: Inspection
    virtual: MarksBesideTruth | None
    """The marks on its virtual patient."""

    @property
    def marked_mm3(self) -> float:
        """The volume of all marks. If a case stands in for the scan, its added lesions count."""
        beside = self.output.beside_truth
        if beside and self.output.read_on != CLEAN:
            return self.output.volume_mm3 + beside.on_added.volume_mm3
        return self.output.volume_mm3

    @property
    def load_mm3(self) -> float | None:
        """The volume of the scan's own lesions, if it has a virtual patient."""
        return self.virtual.own_mm3 if self.virtual else None


def find_suspects(
    scores: Mapping[str, Scores[Any, Any]], results: Sequence[ScanResult[Any]]
) -> list[Suspect]:
    """Worst first. `results` has one result with an untouched output for each scan."""
    scans = _scans(scores, results)
    has_tumours = any(each.scoring.get("protocol") in BRATS for each in scores.values())
    findings: dict[str, list[_Finding]] = {}
    for rule in (_empty, _misplaced, _outside_brain, _unlike_virtual):
        for name, finding in rule(scans):
            findings.setdefault(name, []).append(finding)
    for name, finding in _unlike_cohort(scans, has_tumours):
        findings.setdefault(name, []).append(finding)

    subjects = {result.scan: result.subject for result in results}
    not_covered = {scan.scan: scan for each in scores.values() for scan in each.not_covered}
    for refused in not_covered.values():
        if refused.cause in _DISEASES:
            subjects[refused.scan] = refused.subject
            reason = f"it seems to have {_DISEASES[refused.cause]}, which this test does not cover"
            # That would explain an odd volume, but no other fault.
            findings[refused.scan] = [_Finding("other_disease", reason, 0)] + [
                replace(found, reason=f"{found.reason}; and {reason}")
                for found in findings.get(refused.scan, [])
                if found.fault not in ("volume", "flooded")
            ]

    def badness(finding: _Finding) -> tuple[int, float]:
        return get_args(Fault).index(finding.fault), -finding.at_stake_mm3

    worst = {name: min(own, key=badness) for name, own in findings.items()}
    return [
        Suspect(scan=name, subject=subjects[name], fault=found.fault, reason=found.reason)
        for name, found in sorted(worst.items(), key=lambda item: (badness(item[1]), item[0]))
    ]


def _scans(
    scores: Mapping[str, Scores[Any, Any]], results: Sequence[ScanResult[Any]]
) -> dict[str, _Scan]:
    inspections, virtual = {}, {}
    for result in (result for each in scores.values() for result in each.results):
        output = result.untouched
        if output and output.inspection:
            inspections[result.scan] = output.inspection
        if output and output.beside_truth and output.beside_truth.own_mm3 is not None:
            virtual[result.scan] = output.beside_truth
    return {
        result.scan: _Scan(
            result.untouched,
            inspections.get(result.scan, Inspection()),
            virtual.get(result.scan),
        )
        for result in results
        if result.untouched
    }


_Findings = Iterator[tuple[str, _Finding]]


def _empty(scans: Mapping[str, _Scan]) -> _Findings:
    marked = [scan.marked_mm3 for scan in scans.values() if scan.marked_mm3]
    usual_mm3 = float(np.median(marked)) if marked else 0.0
    for name, scan in scans.items():
        if scan.marked_mm3:
            continue
        if scan.output.tool_kind != "lesions":
            yield name, _Finding("empty", "the output is empty", usual_mm3)
        elif scan.load_mm3 is not None:
            if scan.load_mm3 >= _VISIBLE_LOAD_MM3:
                reason = f"the output is empty, on about {_ml(scan.load_mm3)} of lesions"
                yield name, _Finding("empty", reason, scan.load_mm3)
        elif len(marked) >= len(scans) / 2:
            reason = f"the output is empty, while those of {len(marked):,} other scans are not"
            yield name, _Finding("empty", reason, usual_mm3)


def _misplaced(scans: Mapping[str, _Scan]) -> _Findings:
    fits = [scan.inspection.fit for scan in scans.values() if scan.inspection.fit is not None]
    usually_fits = len(fits) >= _FEWEST_SCANS and np.median(fits) >= _GOOD_FIT
    for name, scan in scans.items():
        seen = scan.inspection
        if seen.mirrored:
            reason = "the output is mirrored: it fits the image's edges better when it is flipped"
            yield name, _Finding("mirrored", reason, scan.marked_mm3)
        elif seen.shift_mm:
            reason = f"the output is shifted: it fits better about {seen.shift_mm:.0f} mm away"
            yield name, _Finding("shifted", reason, scan.marked_mm3)
        elif usually_fits and seen.fit is not None and seen.fit < _NO_FIT:
            reason = "the output follows no edge of the image, as it does on the other scans"
            yield name, _Finding("misplaced", reason, scan.marked_mm3)


def _outside_brain(scans: Mapping[str, _Scan]) -> _Findings:
    measured = {
        name: scan.inspection.outside_brain_mm3
        for name, scan in scans.items()
        if scan.inspection.outside_brain_mm3 is not None
    }
    if not measured:
        return
    # The lower of two middle values, so that of two scans one can stand out.
    usual_mm3 = sorted(measured.values())[(len(measured) - 1) // 2]
    for name, outside_mm3 in measured.items():
        scan = scans[name]
        share = outside_mm3 / max(scan.marked_mm3, outside_mm3, 1)
        is_unusual = outside_mm3 > _OUTSIDE_FACTOR * usual_mm3
        if scan.output.tool_kind == "lesions":
            is_suspect = is_unusual or share > 0.5
        else:  # the tool may mean to label the skull
            is_suspect = is_unusual and share > _OUTSIDE_SHARE_OF_ANATOMY
        if is_suspect and outside_mm3 >= _OUTSIDE_MM3:
            reason = f"{_ml(outside_mm3)} of its {_ml(scan.marked_mm3)} lie outside the brain"
            yield name, _Finding("outside_brain", reason, outside_mm3)


def _unlike_virtual(scans: Mapping[str, _Scan]) -> _Findings:
    """A lesion volume against what the tool marks of the scan's load in virtual patients."""
    habits = {name: _habit(scan.virtual) for name, scan in scans.items() if scan.virtual}
    usual = None
    if len(habits) >= _FEWEST_SCANS:
        shares, false_volumes_mm3 = zip(*habits.values(), strict=True)
        usual = float(np.median(shares)), float(np.median(false_volumes_mm3))
    for name, scan in scans.items():
        marked_mm3, load_mm3 = scan.marked_mm3, scan.load_mm3
        if scan.output.tool_kind == "lesions" and marked_mm3 > MOST_LESION_MM3:
            reason = f"the output is flooded: {_ml(marked_mm3)} is more than lesions can fill"
            yield name, _Finding("flooded", reason, marked_mm3)
        if load_mm3 is None:
            continue
        if marked_mm3 > _LOAD_FACTOR * load_mm3 + _FLOOD_MM3:
            reason = (
                f"the output is flooded: {_ml(marked_mm3)}, on about {_ml(load_mm3)} of lesions"
            )
            yield name, _Finding("flooded", reason, marked_mm3)
        sources = {"its virtual patient suggests": habits[name]}
        if usual is not None:
            sources["the cohort's virtual patients suggest"] = usual
        for source, (share_marked, false_mm3) in sources.items():
            expected_mm3 = share_marked * load_mm3 + false_mm3
            ratio = (marked_mm3 + _LOAD_SLACK_MM3) / (expected_mm3 + _LOAD_SLACK_MM3)
            if not 1 / _LOAD_FACTOR < ratio < _LOAD_FACTOR:
                yield name, _odd_volume("the output", marked_mm3, expected_mm3, source)


def _habit(virtual: MarksBesideTruth) -> tuple[float, float]:
    """How much the tool marks for each mm³ of lesion, and how many mm³ it marks besides."""
    false_mm3 = virtual.false.volume_mm3 if virtual.false else 0.0
    return virtual.on_added.volume_mm3 / virtual.added_mm3, false_mm3


def _unlike_cohort(scans: Mapping[str, _Scan], has_tumours: bool) -> _Findings:
    """Each structure's volume against the other scans', where no virtual patient says more."""
    scans = {name: scan for name, scan in scans.items() if scan.marked_mm3 and not scan.virtual}
    if len(scans) < _FEWEST_SCANS:
        return
    outputs = [scan.output for scan in scans.values()]
    of_disease = has_tumours or outputs[0].tool_kind == "lesions"
    if of_disease:
        titles = ["the output"]
        volumes_mm3 = np.array([[scan.marked_mm3] for scan in scans.values()])
    else:
        names = {key: each.name for output in outputs for key, each in output.structures.items()}
        titles = list(names.values())
        volumes_mm3 = np.array([[output.volume_of(key) for key in names] for output in outputs])

    usual_mm3 = np.median(volumes_mm3, axis=0)
    log_ratios = np.abs(np.log(np.maximum(volumes_mm3, 1) / np.maximum(usual_mm3, 1)))
    expected = np.where(usual_mm3 >= ORGAN_MM3, _SPREAD_OF_ORGANS, _SPREAD_OF_PARTS)
    if of_disease:
        expected[:] = _SPREAD_OF_LESIONS
    seen = SD_PER_MAD * np.median(log_ratios, axis=0)
    weights = (_SPREAD_WORTH_SCANS, len(scans) - 1)
    spread = np.sqrt(np.average([expected**2, seen**2], axis=0, weights=weights))
    deviations = log_ratios / spread
    if len(titles) > 1:
        deviations[:, usual_mm3 < _SPECK_MM3] = 0
    limit = _ODD_SDS + _ODD_SDS_PER_LOG_COUNT * np.log(len(titles))
    for name, own, own_mm3 in zip(scans, deviations, volumes_mm3, strict=True):
        odd = int(own.argmax())
        if own[odd] > limit:
            yield (
                name,
                _odd_volume(titles[odd], own_mm3[odd], usual_mm3[odd], "the cohort suggests"),
            )


def _odd_volume(what: str, marked_mm3: float, expected_mm3: float, source: str) -> _Finding:
    reason = f"{what} has a volume of {_ml(marked_mm3)}, where {source} {_ml(expected_mm3)}"
    difference_mm3 = abs(marked_mm3 - expected_mm3)
    if marked_mm3 > _LOAD_FACTOR * expected_mm3 + _FLOOD_MM3:
        return _Finding("flooded", f"flooded: {reason}", difference_mm3)
    return _Finding("volume", reason, difference_mm3)


def _ml(volume_mm3: float) -> str:
    """
    >>> _ml(840), _ml(51_300)
    ('0.8 ml', '51 ml')
    """
    digits = 1 if volume_mm3 < 10_000 else 0
    return f"{volume_mm3 / 1000:,.{digits}f} ml"
