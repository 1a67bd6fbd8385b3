"""The untouched scans on which tools disagree. No truth is needed to see that one must be wrong."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bidsgate.results.ranking import ScanAgreement
from bidsgate.results.untouched import UntouchedOutput
from bidsgate.stats.sketch import differing_shares

# On masks this small, a few voxels decide the Dice.
_LEAST_VOLUME_MM3 = 500
# A tool that never agrees with the others has nothing to fall from.
_LEAST_USUAL_AGREEMENT = 0.1
# A tool is the odd one out if no other falls by more than this share of its fall.
_NEXT_FALL_SHARE = 2 / 3


def scan_agreements(outputs: Mapping[str, Mapping[str, UntouchedOutput]]) -> list[ScanAgreement]:
    """From each tool's outputs by scan: the scans that two tools have, most unusual first."""
    tools = [tool for tool in outputs if outputs[tool]]
    every_scan = sorted({scan for tool in tools for scan in outputs[tool]})
    scans = [scan for scan in every_scan if sum(scan in outputs[tool] for tool in tools) > 1]
    if not scans:
        return []
    by_scan = [_pairwise_agreement([outputs[tool].get(scan) for tool in tools]) for scan in scans]
    pairs = np.ma.stack(by_scan)  # scans × tools × tools
    usual = np.ma.median(pairs, axis=0)
    usual = np.ma.masked_less(usual, _LEAST_USUAL_AGREEMENT)
    # The median over the other tools, so that one tool's failure is not charged to the rest.
    falls = np.ma.median((usual - pairs) / _fall_that_stands_out(usual), axis=2).filled(0)
    found = []
    for scan, own_pairs, own_falls in zip(scans, pairs, falls, strict=True):
        volumes = {tool: outputs[tool][scan].volume_mm3 for tool in tools if scan in outputs[tool]}
        found.append(
            ScanAgreement(
                scan=scan,
                agreement=own_pairs.mean(),
                volumes_mm3=volumes,
                fall=max(own_falls.max(), 0),
                odd_one_out=_odd_one_out(tools, own_falls),
            )
        )
    return sorted(found, key=lambda each: (-each.fall, each.agreement, each.scan))


def stands_out(scan: ScanAgreement) -> bool:
    return scan.fall >= 1 and max(scan.volumes_mm3.values()) >= _LEAST_VOLUME_MM3


def _fall_that_stands_out(usual: Any) -> Any:
    """The fall from two tools' usual agreement that stands out.

    Lesion masks agree loosely, and must lose 40 % of that. Brain masks agree closely, and must
    differ three times as much as usual, and by 0.05 more.
    """
    return np.ma.minimum(0.4 * usual, np.ma.maximum(2 * (1 - usual), 0.05))


def _odd_one_out(tools: Sequence[str], falls: NDArray[Any]) -> str | None:
    """The one tool that departs from the others on a scan, if there is one.

    It pulls the others down too: of three tools, the two sound ones fall by half as much.
    """
    *_, second, first = np.argsort(falls)
    if falls[first] >= 1 and falls[second] <= _NEXT_FALL_SHARE * falls[first]:
        return tools[first]
    return None


def _pairwise_agreement(outputs: Sequence[UntouchedOutput | None]) -> Any:
    """The agreement of each tool with each other on one scan, masked where one has no output."""
    present = [output for output in outputs if output]
    differing_mm3, total_mm3 = np.zeros((2, len(present), len(present)))
    keys = dict.fromkeys(key for output in present for key in output.structures)
    for key in keys:
        structures = [output.structures.get(key) for output in present]
        volumes_mm3 = np.array([each.volume_mm3 if each else 0.0 for each in structures])
        both_mm3 = volumes_mm3[:, None] + volumes_mm3
        shares = differing_shares([each.sketch if each else None for each in structures])
        # Without outlines to compare, only the difference in volume is known.
        volume_gaps_mm3 = np.abs(volumes_mm3[:, None] - volumes_mm3)
        differing_mm3 += np.fmax(shares * both_mm3, volume_gaps_mm3)
        total_mm3 += both_mm3
    places = [place for place, output in enumerate(outputs) if output]
    agreement = np.full((len(outputs), len(outputs)), np.nan)
    agreement[np.ix_(places, places)] = 1 - differing_mm3 / total_mm3.clip(min=1e-9)
    np.fill_diagonal(agreement, np.nan)
    return np.ma.masked_invalid(agreement)
