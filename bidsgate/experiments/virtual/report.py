"""Virtual patients on a card."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from bidsgate.experiments.virtual import corrected, tuned
from bidsgate.experiments.virtual.error import (
    CAVEAT,
    DICE_ERROR,
    F1_ERROR,
    MEASURED_GENERATOR,
    Error,
)
from bidsgate.experiments.virtual.figures import (
    DICE,
    FALSE_LESIONS,
    FIGURES,
    LESION_F1,
    LESION_RECALL,
    SIZE_WORDS,
    TISSUE_WORDS,
)
from bidsgate.experiments.virtual.records import (
    PICTURED_MISSES,
    TISSUES,
    FoundLesion,
    VirtualScore,
    VirtualScores,
)
from bidsgate.imaging.pictures import BLUE, GREEN, ORANGE
from bidsgate.reports.blocks import Axis, Block, Curves, Pictures, Series, Text
from bidsgate.reports.figure_blocks import Headline, headline_of, plots, scan_table, worst_first
from bidsgate.reports.numbers import counted, number, percent, span
from bidsgate.reports.section import Section, Weakness, scalars
from bidsgate.stats.figures import Figure, Results

_LOADS = {
    "estimated": "a load that was estimated from the image",
    "lesion mask": "the load of --lesion-mask",
    "floor": "hardly any lesions, and got the least load",
    "stated": "that of --lesion-load",
}
_LEGEND = ((BLUE, "the truth"), (ORANGE, "the tool's prediction"), (GREEN, "the unjudged zone"))
_WIDEST_USEFUL = 0.5  # of an interval of a share
_LEAST_COVERED = 0.1
_MUCH_FALSE = 0.2  # of the false volume and the load together, for it to be a weakness
_FAIR_RECALL = 0.8
_FEWEST = 5  # lesions, for a group to be named as a weakness


def _loads(scores: VirtualScores) -> str:
    loads = [result.score.load_ml for result in scores.results]
    low, high = (number(float(f"{end:.2g}")) for end in (min(loads), max(loads)))
    return f"{low} ml" if low == high else f"{low} to {high} ml"


def _estimate(figure: Figure, scores: VirtualScores, error: Error) -> Headline:
    """What is known of these scans, apart from what is known of further patients like them."""
    headline = headline_of(figure, scores)
    if headline.value is None:
        return headline
    of = f"on {counted(len(scores.results), 'scan')} at a load of {_loads(scores)}"
    if any(result.score.generator_version < MEASURED_GENERATOR for result in scores.results):
        of += "; an earlier release made the cases, and the error below is not known for them"
    else:
        low, high = max(headline.value - error.most, 0), min(headline.value + error.most, 1)
        of += f", experts would give {low:.2f} to {high:.2f}"
        if any(result.score.load_source in ("floor", "stated") for result in scores.results):
            of += "; these scans' own load may be another"
    further = headline.interval
    if further is None or further.high - further.low > _WIDEST_USEFUL:
        of += "; too few subjects to tell for further patients"
    else:
        of += f"; sampling further patients, {span(further)}"
    return replace(headline, of=of, interval=None)


def _headlines(scores: VirtualScores) -> Iterator[Headline]:
    yield _estimate(DICE, scores, DICE_ERROR)
    yield from corrected.headlines(scores)
    yield _estimate(LESION_F1, scores, F1_ERROR)
    yield from tuned.headlines(scores)
    yield headline_of(LESION_RECALL, scores)
    of = "includes marks on a true lesion that leave most of it unmarked"
    yield headline_of(FALSE_LESIONS, scores, of)


def _weaknesses(scores: VirtualScores) -> Iterator[Weakness]:
    total = scores.summary
    assert total
    yield from tuned.weaknesses(scores)
    tissue, most = max(total.false_by_tissue.items(), key=lambda item: item[1].mm3_per_scan)
    false_ml = total.false_volume_mm3_per_scan / 1000
    # By each scan's own load, or one heavy scan would hide what swamps the light ones.
    share = fmean(
        each.false_volume_mm3 / (each.false_volume_mm3 + 1000 * each.load_ml)
        for each in (result.score for result in scores.results)
    )
    if share > _MUCH_FALSE:
        yield Weakness(
            f"Marks {number(false_ml, 'ml')} a scan falsely, "
            f"{percent(most.mm3_per_scan / 1000 / false_ml)} of it {TISSUE_WORDS[tissue]}.",
            share,
            "The largest false marks",
        )
    by_size = {f"virtual lesions of {SIZE_WORDS[key]}": each for key, each in total.by_size.items()}
    by_location = {f"{key} virtual lesions": each for key, each in total.by_location.items()}
    for grouping, groups in (("size", by_size), ("location", by_location)):
        recalls = {name: each.recall for name, each in groups.items() if each.n >= _FEWEST}
        name = min(recalls, key=recalls.__getitem__, default="")
        if name and recalls[name] < _FAIR_RECALL:
            text = f"Finds {groups[name].found:,} of {groups[name].n:,} {name}."
            yield Weakness(
                text, _FAIR_RECALL * (1 - recalls[name]), f"Virtual lesions found, by {grouping}"
            )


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
    made = (
        f"Lesions, with shapes from {library}, were matched to each scan's own and painted into "
        f"{counted(total.scans, 'scan')}, which gave {counted(total.cases, 'virtual patient')} "
        f"with {_loads(scores)} of lesions (seed {scores.settings.get('seed', 0)}). Predictions "
        "were scored over the whole image, but for an unjudged zone around the scans' own lesions "
        f"(from {zone}; {number(total.unjudged_ml, 'ml')} on average), which had been faded. "
        "Lesions were matched by the rule of the MSSEG challenge "
        "(Commowick et al., Scientific Reports 2018)."
    )
    return " ".join(filter(None, [made, corrected.methods(scores), tuned.methods(scores)]))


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
    yield _patients(worst_first(DICE, scores))
    yield _largest_misses(scores.results)
    yield _largest_false_marks(scores.results)
    yield scan_table(FIGURES, scores)
    yield from corrected.body(scores)
    yield from tuned.body(scores)


def _patients(results: Results) -> Pictures:
    pictures = [
        case.picture.of_scan(result.scan, f"Dice {number(case.dice)}")
        for result in results
        for case in result.score.per_case
        if case.picture
    ]
    caption = "Green should enclose the scan's own lesions, and little else."
    return Pictures("Virtual patients, lowest Dice first", pictures, caption, _LEGEND, limit=4)


def _largest_misses(results: Results) -> Pictures:
    missed = [
        (result.scan, lesion)
        for result in results
        for case in result.score.per_case
        for lesion in case.per_lesion
        if not lesion.found
    ]
    missed.sort(key=lambda item: -item[1].volume_mm3)
    pictures = []
    caption = (
        "A lesion is found if over a tenth of it is marked, by marks that lie at least 30 % within "
        "true lesions. Check that each is plain to see."
    )
    for scan, lesion in missed[:PICTURED_MISSES]:
        words = f"{number(lesion.volume_mm3, 'mm³')}, {lesion.location}{_why_missed(lesion)}"
        if lesion.picture:
            pictures.append(lesion.picture.of_scan(scan, words))
        else:
            caption += f" No picture was kept of one in {scan}: {words}."
    return Pictures(
        f"The largest of the missed lesions ({len(missed):,})", pictures, caption, _LEGEND
    )


def _why_missed(lesion: FoundLesion) -> str:
    covered = lesion.covered_fraction
    if covered is None:  # an earlier release did not keep it
        return ""
    if not covered:
        return ". Not marked at all"
    if covered <= _LEAST_COVERED:
        return f". Only {percent(covered)} of it is marked"
    return f". {percent(covered)} of it is marked, but by a mark of which over 70 % is false"


def _largest_false_marks(results: Results) -> Pictures:
    """The largest of each tissue first, then the second largest of each."""
    marks = [
        (result.scan, mark)
        for result in results
        for case in result.score.per_case
        for mark in case.largest_false_marks
        if mark.picture
    ]
    marks.sort(key=lambda item: -item[1].volume_mm3)
    seen: Counter[str] = Counter()
    ranked = []
    for scan, mark in marks:
        words = f"{number(mark.volume_mm3, 'mm³')} {TISSUE_WORDS[mark.tissue]}"
        ranked.append((seen[mark.tissue], mark.picture.of_scan(scan, words)))
        seen[mark.tissue] += 1
    ranked.sort(key=lambda item: item[0])
    return Pictures(
        "The largest false marks",
        [picture for _, picture in ranked],
        "Each tissue's largest comes first. Only the brain is shown, to hide the face, so marks "
        "far from it have no picture.",
        _LEGEND,
        limit=12,
    )


def _case_rows(score: VirtualScore) -> Iterator[Mapping[str, Any]]:
    for case in score.per_case:
        row = scalars(case)
        volumes = case.false_volume_mm3_by_tissue
        yield row | {f"false_{tissue}_mm3": volumes[tissue] for tissue in TISSUES}


def _lesion_rows(score: VirtualScore) -> Iterator[Mapping[str, Any]]:
    for case in score.per_case:
        for lesion in case.per_lesion:
            centre = dict(zip(("x_mm", "y_mm", "z_mm"), lesion.centre_mm, strict=True))
            yield {"condition": case.condition} | scalars(lesion) | centre


SECTION = Section(
    title="Virtual patients",
    question="What Dice and lesion F1 would an expert's masks give the tool on these scans?",
    command="bidsgate BIDS OUT participant --experiments virtual --cmd TOOL",
    figures=FIGURES,
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    informed=corrected.with_expert_dice,
    body=_body,
    case_rows=_case_rows,
    lesion_rows=_lesion_rows,
    caveat=CAVEAT,
    terms={
        "virtual patient": "A scan with new lesions painted into it, which look like its own. "
        "They are the truth.",
        "unjudged zone": "Where the scan may have lesions of its own. Marks there count neither "
        "for the tool nor against it.",
        "lesion load": "The total volume of a patient's lesions.",
        "lesion F1": "The harmonic mean of the share of lesions that are found (recall) and the "
        "share of marks that are lesions (precision).",
    },
)
