"""The cases of `evaluate`. Their files are then found as the group level finds any."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product
from pathlib import Path

from bidsgate.errors import BidsgateError, DataError, MissingInputError, UsageError
from bidsgate.experiments.reference.options import Evaluation
from bidsgate.results.cases import Name
from bidsgate.settings.base import flag
from bidsgate.storage.files import require_file
from bidsgate.storage.patterns import Pattern, image_in

Files = Mapping[str, Path | BidsgateError]


def pair_up(settings: Evaluation) -> tuple[dict[str, Name], dict[str, Files], list[str]]:
    """The cases, their files by option, and the predictions that belong to none."""
    patterns = {o: Pattern(text, o, settings) for o, text in settings.patterns("files").items()}
    references = [patterns[option] for option in settings.sources("reference")]
    predictions = [patterns[option] for option in settings.sources("pred")]
    if references[0].is_file:
        require_file(Path(references[0].text))
        references = references[:1]  # the other tissues' files may be named in any way
    names = cases_of(*references)
    if not names:
        raise MissingInputError(
            f"--reference: no image matches {references[0].text}; check the path"
        )
    if len(names) > 1 and predictions[0].is_file and Path(predictions[0].text).exists():
        raise UsageError(f"--pred is one file, for {len(names)} cases; give a folder or a pattern")
    assigned = {option: assign(pattern, names) for option, pattern in patterns.items()}
    # Two files, or a folder with just one for each case, may be given twice on purpose.
    for true, pred in product(references, predictions):
        if not pred.is_file and not (true.text == pred.text and len(pred.names) == len(names)):
            assigned[pred.option] = _apart(assigned[pred.option], assigned[true.option])
    unpaired = []
    for pattern in (each for each in predictions if not each.is_file):
        paths = assigned[pattern.option].values()
        used = {*names, *(pattern.names[path].base for path in paths if path in pattern.names)}
        unpaired += [str(path) for path, name in pattern.names.items() if name.base not in used]
    files = {base: {option: found[base] for option, found in assigned.items()} for base in names}
    return names, dict(files), unpaired


def _apart(predictions: Files, references: Files) -> Files:
    """A reference that a search for the prediction has found would score as a perfect one."""

    def checked(base: str, path: Path | BidsgateError) -> Path | BidsgateError:
        true = references[base]
        # Folders are resolved and files are not, since git-annex links all that are alike to one.
        if (
            isinstance(path, Path)
            and isinstance(true, Path)
            and (path.parent.resolve() / path.name == true.parent.resolve() / true.name)
        ):
            return MissingInputError(
                f"no --pred for {base}: {path} is its reference; check that the prediction "
                "was written, or give a pattern that names it"
            )
        return path

    return {base: checked(base, path) for base, path in predictions.items()}


def cases_of(*patterns: Pattern) -> dict[str, Name]:
    """In order. Of a case's files, one in the scan's own space names it, if there is one."""
    names = [name for pattern in patterns for name in pattern.names.values()]
    names.sort(key=lambda name: (name.base, name.datatype == "anat", -len(name.other_bases)))
    return {name.base: name for name in names}


def assign(pattern: Pattern, cases: Mapping[str, Name]) -> Files:
    """For each case, its image, or why it has none. No mask stands for two cases."""
    found: dict[str, Path | BidsgateError] = {}
    claims: dict[Path, list[str]] = {}
    for base, name in cases.items():
        try:
            path = image_in(pattern.find(name, cases), pattern.option, base, pattern.reading)
        except BidsgateError as error:
            found[base] = error
        else:
            found[base] = path
            claims.setdefault(path, []).append(base)
    for path, bases in claims.items():
        if len(bases) > 1 and pattern.option != "image":
            shared = DataError(
                f"{path} would be the {flag(pattern.option)} of both {bases[0]} and {bases[1]}; "
                "give a folder or a pattern with a file for each"
            )
            found |= dict.fromkeys(bases, shared)
    return found
