"""Writing one scan's series of visits, and its truth."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.errors import DataError
from bidsgate.experiments.longitudinal import series
from bidsgate.experiments.longitudinal.options import SeriesSettings
from bidsgate.experiments.longitudinal.pictures import Still, gallery
from bidsgate.experiments.longitudinal.records import (
    CONDITION,
    UNJUDGED,
    SeriesLesion,
    SeriesTruth,
    Visit,
)
from bidsgate.experiments.longitudinal.series.fates import LEAST_MM3, LEAST_VOXELS, MOST_MM3
from bidsgate.experiments.longitudinal.tally import COLUMNS, truth_rows
from bidsgate.injection.refusals import require_known_lesions
from bidsgate.parallel import prefetch
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.manifests import MASKS
from bidsgate.transforms.signal import zero_of


def prepare(source: Source, settings: SeriesSettings, writer: CaseWriter) -> None:
    require_known_lesions(source, settings)
    for name in source.scan.images:
        zero_of(source.scan, name)
    plan = series.draw(_baseline(source, settings), settings, source.rng(CONDITION))
    names = [{"index": c.body.index, "name": f"lesion{c.body.index}"} for c in plan.courses]
    visits, measures, ends = [], [], []
    numbers = settings.made
    made = prefetch(
        partial(series.make_visit, plan), numbers, source.scan.primary.grid.size, threaded=True
    )
    for number, each in zip(numbers, made, strict=True):
        name, time = f"v{number}", settings.times[number]
        writer.case(CONDITION, each.scan, name, time, move=each.move)
        writer.truth_image(name, "dseg", each.labels)
        writer.truth_table(name, "dseg", ("index", "name"), names)
        masks = {"mask": each.labels.with_data(each.labels.data > 0), "brainmask": each.brain}
        for column, mask in masks.items():
            writer.truth_image(MASKS[column].format(visit=name), "mask", mask)
        rescan = plan.rescans[number]
        visits.append(
            Visit(name=name, time_years=time, brain_factor=each.brain_factor, rescan=rescan)
        )
        measures.append((each.volumes_mm3, each.atrophy_factors, each.centres_mm))
        if number in (0, numbers[-1]):
            ends.append(Still(visits[-1], each.scan.primary, each.labels))
    writer.visit_set("series", CONDITION, writer.cases)

    volumes, factors, centres = (np.swapaxes(each, 0, 1) for each in zip(*measures, strict=True))
    present: Literal["injected", "baseline"] = "injected" if plan.baseline.injected else "baseline"
    truth = SeriesTruth(
        visits=visits,
        lesions=[
            SeriesLesion(
                index=course.body.index,
                origin="new" if course.design == "new" else present,
                design=course.design,
                volumes_mm3=volumes[n].round(3).tolist(),
                atrophy_factors=factors[n].round(5).tolist(),
                centres_mm=centres[n].round(2).tolist(),
            )
            for n, course in enumerate(plan.courses)
        ],
        shortfall=plan.shortfall,
        own_lesions_known=not plan.baseline.injected,
    )
    if plan.baseline.injected:
        zone = source.host.unjudged[source.scan.truth_channel]
        writer.truth_image(UNJUDGED, "mask", source.scan.primary.with_data(zone))
    writer.truth_record(CONDITION, "truth", truth)
    writer.truth_table(CONDITION, "truth", COLUMNS, truth_rows(truth))
    writer.notes.extend(_notes(truth, settings))
    writer.pictures += gallery(truth, ends[0], ends[1], source.anatomy.brain)


def _baseline(source: Source, settings: SeriesSettings) -> series.Baseline:
    host, place_in = source.host, source.mask("place_in")
    if host.lesion_mask is None:
        count = settings.enlarging + settings.shrinking + settings.resolving + settings.stable
        rng = source.rng(CONDITION, "baseline")
        return series.injected_baseline(host, count, rng, place_in)
    try:
        return series.masked_baseline(host, place_in)
    except DataError as error:
        raise DataError(f"{source.inputs['lesion_mask']}: {error}") from error


def _notes(truth: SeriesTruth, settings: SeriesSettings) -> Iterator[str]:
    for design, lacking in truth.shortfall.items():
        asked = getattr(settings, design)
        if design == "new":
            reason = "no more fit in the free white matter"
        else:
            reason = (
                f"such a lesion needs {LEAST_MM3:g} to {MOST_MM3:g} mm³, {LEAST_VOXELS} voxels, "
                "and room around it"
            )
        yield f"There are only {asked - lacking} of {asked} {design} lesions; {reason}."
    if not any(lesion.design == "stable" for lesion in truth.lesions):
        yield "No lesion is left as a stable control."
    if not truth.own_lesions_known:
        yield (
            "The baseline's lesions are injected. If the scan has lesions of its own, give "
            "--lesion-mask to have those change and be scored."
        )


MAKER = Maker(prepare=prepare)
