"""Virtual patients on a card."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from bidsgate.experiments.virtual.records import TISSUES, VirtualScore, VirtualScores
from bidsgate.imaging.pictures import BLUE, GREEN, ORANGE
from bidsgate.reports.blocks import Axis, Block, Curves, Dots, Pictures, Row, Series, Table, Text
from bidsgate.reports.numbers import counted, number, percent
from bidsgate.reports.section import (
    NEVER,
    Check,
    Fall,
    Headline,
    Section,
    Weakness,
    headline,
    scalars,
)

# The errors are those of benchmarks/accuracy/virtual.py.
_CAVEAT = (
    "These estimate the cohort's mean score against expert masks, and no single scan's. When "
    "bidsgate was checked with 24 tools on two patients, they were off by 0.03 in Dice and 0.04 "
    "in lesion F1, on average."
)
_SIZES = {
    "0-100mm3": "up to 100 mm³",
    "100-500mm3": "100 to 500 mm³",
    "500-2000mm3": "500 to 2,000 mm³",
    "2000-infmm3": "over 2,000 mm³",
}
_WHERE = {
    "outside_brain": "outside the brain",
    "fluid": "in fluid",
    "cortex": "in cortex or other grey matter",
    "white_matter": "in white matter",
}
_LOADS = {
    "estimated": "a load that was estimated from the image",
    "lesion mask": "the load of --lesion-mask",
    "floor": "hardly any lesions, and got the least load",
    "stated": "that of --lesion-load",
}
_LEGEND = ((BLUE, "the truth"), (ORANGE, "the tool's prediction"), (GREEN, "the unjudged zone"))
_FEWEST = 5  # lesions, for a group to be named as a weakness


def _loads(scores: VirtualScores) -> str:
    loads = [result.score.load_ml for result in scores.results]
    low, high = (number(float(f"{end:.2g}")) for end in (min(loads), max(loads)))
    return f"{low} ml" if low == high else f"{low} to {high} ml"


def _headlines(scores: VirtualScores) -> Iterator[Headline]:
    total = scores.summary
    assert total
    of = f"mean of {counted(total.scans, 'scan')}, at a load of {_loads(scores)}"
    blind = sum(not {"FLAIR", "lesion_mask"} & each.inputs.keys() for each in scores.results)
    if blind:
        of += f"; too low if the {blind:,} without a FLAIR have lesions: give --lesion-mask"
    yield headline(total, "dice", "Virtual Dice", of)
    yield headline(total, "lesion_f1", "Virtual lesion F1", of)
    found = f"{total.found_lesions:,} of {counted(total.true_lesions, 'lesion')}"
    yield headline(total, "lesion_recall", "Lesions found", found, percent=True)
    of = "per scan; includes marks on a true lesion that leave most of it unmarked"
    yield headline(total, "false_lesions_per_scan", "False lesions", of)


def _weaknesses(scores: VirtualScores) -> Iterator[Weakness]:
    total = scores.summary
    assert total
    tissue, most = max(total.false_by_tissue.items(), key=lambda item: item[1].mm3_per_scan)
    false_ml = total.false_volume_mm3_per_scan / 1000
    # By each scan's own load, or one heavy scan would hide what swamps the light ones.
    share = fmean(
        each.false_volume_mm3 / (each.false_volume_mm3 + 1000 * each.load_ml)
        for each in (result.score for result in scores.results)
    )
    if share > 0.2:
        yield Weakness(
            f"Marks {number(false_ml, 'ml')} a scan falsely, "
            f"{percent(most.mm3_per_scan / 1000 / false_ml)} of it {_WHERE[tissue]}.",
            share,
        )
    for groups in (
        {f"virtual lesions of {_SIZES[size]}": each for size, each in total.by_size.items()},
        {f"{name} virtual lesions": each for name, each in total.by_location.items()},
    ):
        recalls = {name: each.found / each.n for name, each in groups.items() if each.n >= _FEWEST}
        name = min(recalls, key=recalls.__getitem__, default="")
        if name and recalls[name] < 0.8:
            found = f"{groups[name].found:,} of {groups[name].n:,}"
            yield Weakness(f"Finds {found} {name}.", 0.8 * (1 - recalls[name]))


def _methods(scores: VirtualScores) -> str:
    total = scores.summary
    assert total
    library = (
        "the user's own library"
        if scores.settings.get("lesion_library")
        else "those of 27 patients with multiple sclerosis "
        "(Lesjak et al., doi:10.1007/s12021-017-9348-7)"
    )
    zone = "given masks" if scores.settings.get("lesion_mask") else "an estimate"
    return (
        f"Lesion maps, chosen from {library}, were carried through the ICBM152 template onto "
        f"{counted(total.scans, 'scan')}, which gave {counted(total.cases, 'virtual patient')} "
        f"with {_loads(scores)} of lesions (seed {scores.settings.get('seed', 0)}). Predictions "
        "were scored over the whole image, but for an unjudged zone around the scans' own lesions "
        f"(from {zone}; {number(total.unjudged_ml, 'ml')} on average), which had been faded where "
        "there was a FLAIR. Lesions were matched by the rule of the MSSEG challenge "
        "(Commowick et al., Scientific Reports 2018)."
    )


def _row(scores: VirtualScores, label: str, name: str, field: str = "") -> Row:
    total = scores.summary
    assert total
    points = [(result.scan, getattr(result.score, field or name)) for result in scores.results]
    return Row(label, points, getattr(total, name), total.intervals.get(name))


def _false_in(score: VirtualScore, tissue: str) -> float:
    return fmean(case.false_volume_mm3_by_tissue[tissue] for case in score.per_case)


def _body(scores: VirtualScores) -> Iterator[Block]:
    total = scores.summary
    assert total
    sources = Counter(result.score.load_source for result in scores.results)
    origins = (f"{counted(n, 'scan')} had {_LOADS[name]}" for name, n in sources.items())
    yield Text(
        f"These figures hold for a lesion load of {_loads(scores)}: {'; '.join(origins)}. "
        "The best tool for a light load is often not the best for a heavy one. The unjudged zone "
        f"holds {number(total.unjudged_ml, 'ml')} a scan on average; every other mark outside the "
        "truth is false."
    )
    yield Dots(
        "Agreement with the truth",
        [
            _row(scores, "Dice", "dice"),
            _row(scores, "Lesion F1", "lesion_f1"),
            _row(scores, "Lesion recall", "lesion_recall"),
            _row(scores, "Lesion precision", "lesion_precision"),
        ],
        Axis(low=0, high=1, reference=1, reference_label="perfect"),
        "A point is one scan's virtual patients. It is no estimate of that scan's expert score.",
    )
    points = [(each.scan, each.score.load_ml, each.score.dice) for each in scores.results]
    yield Curves(
        "Dice by lesion load",
        [Series(points=points)],
        Axis("lesion load, ml", low=1, high=10, log=True),
        Axis("Dice", low=0, high=1),
        "The same false marks cost more Dice when there are fewer lesions.",
    )
    for title, groups in (("size", total.by_size), ("location", total.by_location)):
        rows = [
            Row(
                _SIZES.get(name, name),
                value=each.recall,
                interval=each.intervals.get("recall"),
                note=f"{each.found:,} of {each.n:,}",
            )
            for name, each in groups.items()
        ]
        yield Dots(f"Lesions found, by {title}", rows, Axis(percent=True))
    yield Dots(
        "False marks, by where they lie",
        [
            Row(
                _WHERE[tissue].removeprefix("in ").replace(" or other grey matter", ""),
                [(result.scan, _false_in(result.score, tissue)) for result in scores.results],
                each.mm3_per_scan,
                each.intervals.get("mm3_per_scan"),
            )
            for tissue, each in total.false_by_tissue.items()
        ],
        Axis("mm³ per scan", low=0, high=1),
        "Cortex includes the deep grey matter. An outline that is too wide counts here too.",
    )
    yield Dots(
        "Marked volume over true volume",
        [_row(scores, "Volume ratio", "volume_ratio")],
        Axis(low=0, high=1, reference=1, reference_label="perfect"),
    )
    results = sorted(scores.results, key=lambda result: (result.score.dice, result.scan))
    yield from _pictures(results)
    columns = {
        "Dice": "dice",
        "Lesion F1": "lesion_f1",
        "Volume ratio": "volume_ratio",
        "False lesions": "false_lesions",
        "False mm³": "false_volume_mm3",
        "Load ml": "load_ml",
        "Own lesions ml": "own_load_ml",
        "Unjudged ml": "unjudged_ml",
    }
    yield Table(
        "Every scan, worst first",
        ["Scan", *columns],
        [[r.scan, *(getattr(r.score, field) for field in columns.values())] for r in results],
        by_scan=True,
    )


def _pictures(results: Sequence[Any]) -> Iterator[Block]:
    cases = [(result.scan, case) for result in results for case in result.score.per_case]
    if whole := [
        case.picture.model_copy(update={"caption": f"{scan}: Dice {number(case.dice)}"})
        for scan, case in cases
        if case.picture
    ]:
        caption = "Green should enclose the scan's own lesions, and little else."
        yield Pictures("Virtual patients, lowest Dice first", whole, caption, _LEGEND, limit=4)
    missed = [(scan, each) for scan, case in cases for each in case.per_lesion if each.picture]
    yield Pictures(
        "The largest missed lesions",
        [
            each.picture.model_copy(
                update={"caption": f"{scan}: {number(each.volume_mm3, 'mm³')}, {each.location}"}
            )
            for scan, each in sorted(missed, key=lambda item: -item[1].volume_mm3)
        ],
        "Check that each is plain to see. A lesion is also missed if a far larger mark swamps it.",
        _LEGEND,
        limit=6,
    )
    marks = [(scan, mark) for scan, case in cases for mark in case.largest_false_marks]
    # The largest of each tissue first, then the second largest of each.
    ranks: Counter[str] = Counter()
    ranked = []
    for scan, mark in sorted(marks, key=lambda item: -item[1].volume_mm3):
        if mark.picture:
            caption = f"{scan}: {number(mark.volume_mm3, 'mm³')} {_WHERE[mark.tissue]}"
            ranked.append(
                (ranks[mark.tissue], mark.picture.model_copy(update={"caption": caption}))
            )
            ranks[mark.tissue] += 1
    if ranked:
        yield Pictures(
            "The largest false marks",
            [picture for _, picture in sorted(ranked, key=lambda item: item[0])],
            "Only the brain is shown, to hide the face, so marks far from it have no picture.",
            _LEGEND,
            limit=12,
        )


def _case_rows(score: VirtualScore) -> Iterator[Mapping[str, Any]]:
    for case in score.per_case:
        row = {name: value for name, value in scalars(case).items() if name != "picture"}
        volumes = case.false_volume_mm3_by_tissue
        yield row | {f"false_{tissue}_mm3": volumes[tissue] for tissue in TISSUES}


def _lesion_rows(score: VirtualScore) -> Iterator[Mapping[str, Any]]:
    for case in score.per_case:
        for lesion in case.per_lesion:
            centre = dict(zip(("x_mm", "y_mm", "z_mm"), lesion.centre_mm, strict=True))
            row = {name: value for name, value in scalars(lesion).items() if name != "picture"}
            yield {"condition": case.condition} | row | centre


def _found(size: str) -> Callable[[VirtualScore], Mapping[Hashable, float | None]]:
    return lambda score: {
        (case.condition, case.grid, lesion.index): lesion.found
        for case in score.per_case
        for lesion in case.per_lesion
        if lesion.size == size
    }


def _more_false(pairs: Sequence[tuple[VirtualScore, VirtualScore]]) -> str:
    rise = {t: fmean(_false_in(b, t) - _false_in(a, t) for a, b in pairs) for t in TISSUES}
    return f"Marks more that is no lesion, mostly {_WHERE[max(rise, key=rise.__getitem__)]}."


SECTION = Section(
    title="Virtual patients",
    question="What Dice and lesion F1 would an expert's masks give the tool on these scans?",
    command="bidsgate BIDS OUT participant --experiments virtual --cmd TOOL",
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=_case_rows,
    lesion_rows=_lesion_rows,
    caveat=_CAVEAT,
    terms={
        "virtual patient": "A scan with another patient's real lesions painted into it. Those "
        "lesions are the truth.",
        "unjudged zone": "Where the scan may have lesions of its own. Marks there count neither "
        "for the tool nor against it.",
        "lesion load": "The total volume of a patient's lesions.",
        "lesion F1": "The harmonic mean of the share of lesions that are found (recall) and the "
        "share of marks that are lesions (precision).",
    },
    labels={
        "lesion_precision": "Lesion precision",
        "volume_ratio": "Volume ratio",
        "load_ml": "Lesion load",
        "unjudged_ml": "Unjudged zone",
        "cases": "Virtual patients",
        "true_lesions": "Virtual lesions",
        "found_lesions": "Lesions found",
        "found": "Lesions found",
        "recall": "Lesion recall",
        "mm3_per_scan": "False volume per scan",
        "by_size": "size",
        "by_location": "location",
        "false_by_tissue": "tissue",
    },
    checks=[
        Check(
            "dice",
            "Virtual Dice",
            lambda score: score.dice,
            "mean",
            "higher",
            primary=True,
            fault="Agrees less with the lesions of virtual patients.",
        ),
        Check(
            "lesion_f1",
            "Virtual lesion F1",
            lambda score: score.lesion_f1,
            "mean",
            "higher",
            # A light load has only a dozen lesions, so one scan's F1 moves in large steps.
            collapse=Fall(0.3, 0.75),
            large=Fall(0.2),
            fault="Misses more lesions, or marks more false ones.",
        ),
        Check(
            "false_volume_mm3_per_scan",
            "False volume per scan",
            lambda score: score.false_volume_mm3,
            "mean",
            "lower",
            unit="mm³",
            collapse=Fall(50_000, 3),
            large=Fall(5_000, 1),
            fault=_more_false,
        ),
        Check(
            "by_size.2000-infmm3.recall",
            "Lesions over 2 ml found",
            _found("2000-infmm3"),
            "proportion",
            "higher",
            collapse=NEVER,
            large=Fall(0.5, 0.75),
            fault="Misses large lesions.",
        ),
    ],
)
