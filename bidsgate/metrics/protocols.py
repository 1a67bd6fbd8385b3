"""Published ways to score a segmentation, each a declaration over the same measures."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.errors import DataError, UsageError
from bidsgate.imaging.grid import Array
from bidsgate.metrics import measures as m
from bidsgate.metrics._runs.rle import Frame, Mask, Runs, read_maps, read_masks
from bidsgate.metrics.matching import Rule
from bidsgate.metrics.measures import Measure, Region
from bidsgate.metrics.surface import CONVENTIONS
from bidsgate.metrics.tissue_lesions import lesions_by_region

WHOLE_MASK = "lesion"


@dataclass(frozen=True)
class Protocol:
    """What is scored, and how.

    `regions` gives the labels of each region; without it, the input is a binary mask. `labels` are
    those that the reference may hold, if that is prescribed, and the prediction too where there
    are regions. Predictions on the reference's label `erased` are dropped, along with that label.
    `tissues` are the labels of enhancing tumour, oedema and necrotic core. With `rules`, one for
    each region, lesions are found as in BraTS 2024, and `rule` is that of the first region.
    """

    name: str
    title: str
    rule: Rule
    measures: tuple[Measure, ...]
    regions: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    labels: tuple[int, ...] = ()
    erased: int | None = None
    tissues: tuple[int, ...] = ()
    counts: tuple[Measure, ...] = m.COUNTS
    rules: Mapping[str, Rule] = field(default_factory=dict)
    joined_through: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def by_class(self, classes: Iterable[int]) -> Protocol:
        """The same measures, for each of some labels of two label maps."""
        if self.labels:
            raise UsageError(f"{self.name} sets its own labels; give classes with another protocol")
        return replace(self, regions={f"class{k}": (k,) for k in classes})


def _brats(name: str, title: str, enhancing: int, rule: Rule, *measures: Measure) -> Protocol:
    regions = {"WT": (1, 2, enhancing), "TC": (1, enhancing), "ET": (enhancing,)}
    return Protocol(name, title, rule, measures, regions, regions["WT"], None, (enhancing, 2, 1))


def _brats_rule(dilation: int, ignored_mm3: float, penalty_mm: float) -> Rule:
    return Rule(
        "overlap",
        3,
        dilation=dilation,
        dilation_connectivity=2,
        min_target_volume=ignored_mm3,
        missed_distance=penalty_mm,
        convention="surfel",
    )


def _lesionwise_measures(penalty_mm: float) -> tuple[Measure, ...]:
    return (
        m.LESION_DICE.stated(absent=1),
        m.lesion_hd95("surfel").stated(absent=0, worst=penalty_mm),
        m.DICE.stated(absent=1),
        m.hd95("surfel").stated(absent=0, worst=penalty_mm),
        m.BRATS_SENSITIVITY,
        m.SPECIFICITY,
    )


def _brats2023(challenge: str, dilation: int, ignored_mm3: float) -> Protocol:
    name, title = f"brats2023-{challenge}", f"BraTS 2023 {challenge.upper()}"
    rule = _brats_rule(dilation, ignored_mm3, 374)
    return _brats(name, title, 3, rule, *_lesionwise_measures(374))


def _brats2024_glioma() -> Protocol:
    regions = {"WT": (1, 2, 3), "TC": (1, 3), "ET": (3,), "NETC": (1,), "SNFH": (2,), "RC": (4,)}
    # The organisers' program means to dilate SNFH by 5 too, but misspells it, and so takes 3.
    rules = {
        name: _brats_rule(5 if name in ("NETC", "RC") else 3, 10 if name == "ET" else 20, 337)
        for name in regions
    }
    core = "ET", "NETC", "RC"
    through = {name: tuple(other for other in core if other != name) for name in (*core, "SNFH")}
    nsd = [each.stated(absent=1) for mm in (0.5, 1.0) for each in m.brats_nsd(mm)]
    return Protocol(
        "brats2024-gli",
        "BraTS 2024 GLI",
        rules["WT"],
        (*_lesionwise_measures(337), *nsd),
        regions,
        labels=(1, 2, 3, 4),
        rules=rules,
        joined_through=through,
    )


def custom(rule: Rule, percentile: float = 100, tolerance_mm: float = 1.0) -> Protocol:
    """Every measure, with lesions matched by a rule of one's own."""
    distances = {
        measure.key: measure
        for measure in (
            *(m.hd95(convention) for convention in CONVENTIONS),
            m.hausdorff(percentile, rule.convention),
            m.hausdorff(100, rule.convention),
        )
    }
    lesion_hd95 = replace(m.lesion_hd95(rule.convention), penalty=rule.missed_distance)
    measures = (
        *(m.DICE, m.IOU, m.SENSITIVITY, m.PRECISION, m.SPECIFICITY, m.NORMALISED_DICE),
        *(m.VOLUME_DIFFERENCE, *distances.values(), m.ASSD),
        *(m.nsd(tolerance_mm, "pooled"), m.nsd(tolerance_mm, "surfel")),
        *(m.LESION_PRECISION, m.LESION_RECALL, m.LESION_F1, *m.PANOPTIC, m.LESION_DICE),
        *([lesion_hd95] if rule.missed_distance < inf else []),
    )
    return Protocol("custom", "Custom", rule, measures)


_TOUCHING = Rule("overlap", 3)

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(
            "msseg",
            "MSSEG",
            Rule("msseg", 1, min_target_volume=3),
            (
                *(m.DICE, m.TWO_SIDED_F1, m.LESION_RECALL, m.PREDICTION_PRECISION),
                *(m.SENSITIVITY, m.PRECISION, m.hd95("directed"), m.ASSD),
            ),
        ),
        Protocol(
            "wmh2017",
            "WMH 2017",
            _TOUCHING,
            (
                *(m.DICE, m.hd95("in-plane"), m.ABSOLUTE_VOLUME_DIFFERENCE),
                *(m.LESION_RECALL.stated(absent=1), m.WMH_F1),
            ),
            labels=(1, 2),
            erased=2,
        ),
        Protocol(
            "isbi2015", "ISBI 2015", Rule("overlap", 2), (m.DICE, m.PRECISION, m.LTPR, m.LFPR)
        ),
        _brats(
            "brats2020",
            "BraTS 2020",
            4,
            _TOUCHING,
            m.DICE.stated(absent=1),
            m.hd95("directed").stated(absent=0, worst=373.12866),  # the diagonal of 240×240×155
            m.BRATS_SENSITIVITY,
        ),
        _brats2023("gli", 3, 50),
        _brats2023("ssa", 3, 50),
        _brats2023("men", 1, 50),
        _brats2023("ped", 3, 50),
        _brats2023("met", 1, 2),
        _brats2024_glioma(),
    )
}
# For the labels of a tool that segments anatomy, in which there are no lesions to count.
STRUCTURES = Protocol(
    "structures",
    "Label-by-label",
    _TOUCHING,
    (m.DICE, m.hd95("directed"), m.ASSD, m.VOLUME_DIFFERENCE),
    counts=m.VOLUMES,
)


def find_protocol(protocol: str | Protocol) -> Protocol:
    if isinstance(protocol, Protocol):
        return protocol
    if protocol not in PROTOCOLS:
        raise UsageError(f"no protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    return PROTOCOLS[protocol]


def score_protocol(
    prediction: Mask,
    reference: Mask,
    spacing_mm: ArrayLike | None = None,
    protocol: str | Protocol = "msseg",
    *,
    classes: Iterable[int] = (),
) -> dict[str, Region]:
    """Score one case as a challenge does.

    Parameters
    ----------
    prediction, reference
        Label maps of one shape for BraTS (see also `brats_labels`); otherwise masks. Under
        `wmh2017`, the reference's label 2 is left out of both, and the third axis is the axial one.
    spacing_mm
        The voxel size along each axis of the arrays, or one size for all. Images state their own.
    protocol
        - `msseg` (Anima's rule): 6-connected lesions of over 3 mm³. One is detected if over
          10 % of it is covered, and none of the largest overlapping lesions that supply 65 % of
          that cover lies over 70 % outside. Precision swaps the roles.
        - `wmh2017`, `isbi2015`: 26- and 18-connected lesions; one shared voxel is enough.
        - `brats2020`: Dice, directed HD95 and sensitivity of WT, TC and ET; labels 1, 2 and 4.
        - `brats2023-gli`, `-ssa`, `-men`, `-ped`, `-met` (BraTS-2023-Metrics): lesion-wise Dice
          and surfel HD95 of WT, TC and ET; labels 1, 2 and 3.
        - `brats2024-gli` (BraTS-2024-Metrics): the same, and of NETC, SNFH and the resection
          cavity RC; labels 1 to 4. Also NSD at 0.5 and 1 mm.
    classes
        Labels to score one by one, under a protocol for masks.

    Returns
    -------
    dict of Region
        By region: `WT`, `TC` and `ET`; `class1` and so on; or `lesion`. A region's `values` maps
        each measure to a number, with the unit and convention in its name. On empty masks that is
        the protocol's stated value, or else `None`, explained in `reasons`. `lesions` is the
        region's `LesionScores`.

    Raises
    ------
    DataError
        If a label does not belong to the protocol.

    Examples
    --------
    >>> import numpy as np
    >>> labels = np.zeros((20, 20, 20), np.uint8)
    >>> labels[2:8, 2:8, 2:8] = 3
    >>> stray = labels.copy()
    >>> stray[18, 18, 18] = 3
    >>> values = score_protocol(stray, labels, 1, "brats2023-gli")["ET"].values
    >>> values["lesion_dice"], values["lesion_hd95_surfel_mm"]
    (0.5, 187.0)
    """
    chosen = find_protocol(protocol)
    classes = list(classes)
    if classes:
        chosen = chosen.by_class(classes)
    frame, (predicted, true) = read_maps(prediction, reference)
    check_labels(chosen, true.value, "the reference", prescribed=True)
    check_labels(chosen, predicted.value, "the prediction", prescribed=bool(chosen.regions))
    return regions_of(chosen, frame, predicted, true, frame.spacing(spacing_mm))


def regions_of(
    protocol: Protocol, frame: Frame, predicted: Runs, true: Runs, spacing_mm: Array
) -> dict[str, Region]:
    """`score_protocol` on runs whose labels have been checked."""
    if protocol.erased:
        other = true.value == protocol.erased
        predicted, true = predicted.without(true[other]), true[~other]
    regions = {
        name: [runs[np.isin(runs.value, labels)].joined() for runs in (predicted, true)]
        for name, labels in protocol.regions.items()
    } or {WHOLE_MASK: [predicted.joined(), true.joined()]}
    measures = (*protocol.measures, *protocol.counts)
    if protocol.rules:
        voxel_mm3 = float(spacing_mm.prod())
        found = lesions_by_region(
            frame, regions, voxel_mm3, protocol.rules, protocol.joined_through
        )
        for name, lesions in found.items():
            regions[name][0] = lesions.predicted.runs.joined()
        return {
            name: Region(frame, masks, spacing_mm, protocol.rules[name], measures, found[name])
            for name, masks in regions.items()
        }
    scored: dict[str, Region] = {}
    for name, masks in regions.items():
        # Regions are nested, so one with as many voxels as the last is the same, and scored once.
        last = next(reversed(scored.values()), None) if protocol.tissues else None
        same = last and [each.voxels for each in last.masks] == [each.voxels for each in masks]
        scored[name] = (
            last if last and same else Region(frame, masks, spacing_mm, protocol.rule, measures)
        )
    return scored


def check_labels(
    protocol: Protocol,
    labels: ArrayLike,
    what: str,
    *,
    prescribed: bool,
    options: str = "`classes`",
) -> None:
    """Refuse labels that the protocol would take for something else, naming one that fits."""
    present = np.unique(labels).astype(np.int64).tolist()
    if prescribed and protocol.labels:
        if set(present) <= set(protocol.labels):
            return
        takes = f"labels {', '.join(map(str, protocol.labels))}"
    elif protocol.regions or len(present) < 2:
        return
    else:
        takes = "a mask with one label"
    fitting = [p.name for p in PROTOCOLS.values() if p != protocol and set(present) <= {*p.labels}]
    remedy = f"the labels fit protocol {', '.join(fitting)}" if fitting else "no protocol fits"
    if not protocol.regions:
        remedy += f"; or say which labels to score, with {options}"
    shown = ", ".join(map(str, present[:8]))
    if len(present) > 8:
        shown += "…"
    raise DataError(f"{what} holds labels {shown}, but {protocol.name} takes {takes}; {remedy}")


def brats_labels(enhancing: Mask, oedema: Mask, necrotic: Mask, protocol: str | Protocol) -> Array:
    """Join one mask for each tissue into the label map of a BraTS protocol.

    Where masks overlap, enhancing tumour wins and oedema yields, so each region is the union of
    its tissues.

    Parameters
    ----------
    enhancing, oedema, necrotic
        Arrays of one shape, or nibabel images on one grid; non-zero voxels are foreground.
        Any may be empty.
    protocol
        `brats2020`, or one of `brats2023-…`.

    Returns
    -------
    ndarray of uint8

    Examples
    --------
    >>> brats_labels([1, 0, 0], [0, 1, 0], [0, 0, 1], "brats2020").tolist()
    [4, 2, 1]
    """
    chosen = find_protocol(protocol)
    if not chosen.tissues:
        raise UsageError(f"{chosen.name} has no tissues; choose BraTS 2020 or 2023")
    frame, (rim, swelling, core) = read_masks(enhancing, oedema, necrotic)
    parts = rim, swelling.without(rim).without(core), core.without(rim)
    labelled = [
        p.with_values(np.full(len(p), k)) for p, k in zip(parts, chosen.tissues, strict=True)
    ]
    return frame.paint(Runs.chain(labelled), np.uint8)
