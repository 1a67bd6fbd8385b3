"""Virtual patients on a card."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from bidsgate.experiments.virtual.figures import (
    DICE,
    FALSE_LESIONS,
    FIGURES,
    LESION_F1,
    LESION_RECALL,
    SIZE_WORDS,
    TISSUE_WORDS,
)
from bidsgate.experiments.virtual.records import TISSUES, VirtualScore, VirtualScores
from bidsgate.imaging.pictures import BLUE, GREEN, ORANGE
from bidsgate.reports.blocks import Axis, Block, Curves, Pictures, Series, Text
from bidsgate.reports.figure_blocks import Headline, headline_of, plots, scan_table, worst_first
from bidsgate.reports.numbers import counted, number, percent
from bidsgate.reports.section import Section, Weakness, scalars

# The errors are those of benchmarks/accuracy/virtual.py.
_CAVEAT = (
    "These estimate the cohort's mean score against expert masks, and no single scan's. When "
    "bidsgate was checked with 24 tools on two patients, they were off by 0.03 in Dice and 0.04 "
    "in lesion F1, on average."
)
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
    yield headline_of(DICE, scores, of)
    yield headline_of(LESION_F1, scores, of)
    yield headline_of(LESION_RECALL, scores)
    of = "includes marks on a true lesion that leave most of it unmarked"
    yield headline_of(FALSE_LESIONS, scores, of)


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
            f"{percent(most.mm3_per_scan / 1000 / false_ml)} of it {TISSUE_WORDS[tissue]}.",
            share,
        )
    for groups in (
        {f"virtual lesions of {SIZE_WORDS[size]}": each for size, each in total.by_size.items()},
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
    yield from plots(FIGURES, scores)
    points = [(each.scan, each.score.load_ml, each.score.dice) for each in scores.results]
    yield Curves(
        "Dice by lesion load",
        [Series(points=points)],
        Axis("lesion load, ml", low=1, high=10, log=True),
        Axis("Dice", low=0, high=1),
        "The same false marks cost more Dice when there are fewer lesions.",
    )
    yield from _pictures(worst_first(DICE, scores))
    yield scan_table(FIGURES, scores)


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
            caption = f"{scan}: {number(mark.volume_mm3, 'mm³')} {TISSUE_WORDS[mark.tissue]}"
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


SECTION = Section(
    title="Virtual patients",
    question="What Dice and lesion F1 would an expert's masks give the tool on these scans?",
    command="bidsgate BIDS OUT participant --experiments virtual --cmd TOOL",
    figures=FIGURES,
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
)
