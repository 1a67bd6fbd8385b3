"""Draw the manual's pictures, from phantoms alone.

    python tools/draw_pictures.py changes FOLDER    docs/pictures; the cases go to FOLDER
    python tools/draw_pictures.py card FOLDER       docs/demo-card.png, of the demo in FOLDER

The card needs Chromium.
"""

import shutil
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import sync_playwright
from skimage.segmentation import find_boundaries

from bidsgate import api
from bidsgate.experiments.activation.demo import write_run
from bidsgate.experiments.robustness import corruptions
from bidsgate.imaging import Scan
from bidsgate.imaging.phantom import make_phantom
from bidsgate.storage.phantoms import describe_phantoms, write_phantom

DOCS = Path(__file__).resolve().parent.parent / "docs"
WIDTH, CAPTION = 240, 26
BLUE, ORANGE = np.array([70, 150, 255]), np.array([255, 150, 30])


def upright(plane, how=Image.Resampling.BICUBIC):
    """An axial slice of a RAS array at the panel's size, with the subject's left on the left."""
    picture = Image.fromarray(np.rot90(plane).astype(np.float32))
    return np.array(picture.resize((WIDTH, round(WIDTH * picture.height / picture.width)), how))


def grey(plane, white, outline=None):
    levels = np.clip(upright(plane) / white, 0, 1) * 255
    colours = np.dstack([levels] * 3)
    if outline is not None:
        colours[find_boundaries(upright(outline > 0) > 0.5, mode="outer")] = ORANGE
    return colours


def signed(plane, most):
    """Orange where it is positive, and blue where it is negative."""
    share = np.clip(upright(plane) / most, -1, 1)[..., None]
    return np.where(share > 0, share * ORANGE, -share * BLUE)


def save(name, panels, columns=4):
    height = len(next(iter(panels.values()))) + CAPTION
    rows = -(-len(panels) // columns)
    sheet = Image.new("RGB", (WIDTH * min(columns, len(panels)), height * rows))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for index, (caption, colours) in enumerate(panels.items()):
        left, top = index % columns * WIDTH, index // columns * height
        sheet.paste(Image.fromarray(colours.astype(np.uint8)), (left, top + CAPTION))
        pen.text((left + WIDTH / 2, top + 6), caption, "white", font, anchor="ma")
    sheet.save(DOCS / f"pictures/{name}.webp", quality=85)


def read(folder, pattern):
    return nib.load(min(folder.glob(pattern))).get_fdata(dtype=np.float32)


def fullest(labels):
    return int(np.count_nonzero(labels, axis=(0, 1)).argmax())


def draw_anatomical(folder):
    head, bids, out = make_phantom(1, spacing_mm=1.25), folder / "bids", folder / "out"
    describe_phantoms(bids, truth=False)
    write_phantom(bids, head, "01", truth=False)
    names = ["virtual", "lesions", "limits", "rescan", "atrophy", "longitudinal"]
    api.participant(bids, out, experiments=names, lesion_load=20, k=2, limits_cases=1)

    def case(condition, modality="FLAIR"):
        return read(out, f"sourcedata/cases/sub-01x{condition}/**/*_{modality}.nii.gz")

    clean, middle = case("clean"), fullest(head.ventricles.data)
    white = 2 * np.median(clean[head.white_matter.data])
    for name, condition in {
        "virtual": "virtual1",
        "lesions": "lesions",
        "limits": "limits1",
    }.items():
        truth = read(out, f"sub-01/anat/*desc-{condition}_dseg.nii.gz")
        z, changed = fullest(truth), case(condition)
        panels = {
            "The scan": grey(clean[..., z], white),
            "The case": grey(changed[..., z], white),
            "The truth, outlined": grey(changed[..., z], white, truth[..., z]),
        }
        save(name, panels)

    first, second = (case(f"rescan{k}")[..., middle] for k in (1, 2))
    panels = {"Rescan 1": grey(first, white), "Rescan 2": grey(second, white)}
    save("rescan", panels | {"Their difference, amplified": signed(second - first, white / 8)})

    before, after = (case(condition, "T1w")[..., middle] for condition in ("sham", "atrophy*"))
    bright = np.percentile(before, 99.5)
    panels = {"Before": grey(before, bright), "After a loss of 5 %": grey(after, bright)}
    save("atrophy", panels | {"Blue: darker than before": signed(after - before, bright / 4)})

    visits = sorted(out.glob("sourcedata/cases/sub-01x*/ses-*/anat/*_FLAIR.nii.gz"))
    labels = [read(out, f"sub-01/anat/*desc-v{visit}_dseg.nii.gz") for visit in range(len(visits))]
    # A slice through many lesions, not through one large one, and above the ventricles' middle.
    counts = [len(np.unique(plane)) for plane in np.moveaxis(np.stack(labels), 3, 0)]
    z = middle + int(np.argmax(counts[middle:]))
    captions = ["First visit", "After half a year", "After a year", "After two years"]
    panels = {
        caption: grey(nib.load(path).get_fdata()[..., z], white, truth[..., z])
        for caption, path, truth in zip(captions, visits, labels, strict=True)
    }
    save("longitudinal", panels)

    scan = Scan({"T1w": head.scan.images["T1w"]})
    planes = {"No corruption": scan.images["T1w"].data[..., middle]}
    for name in corruptions.CORRUPTIONS:
        plan = corruptions.draw(scan, np.random.default_rng(1), name, severity=4)
        planes[name] = corruptions.apply(scan, plan).images["T1w"].data[..., middle]
    save(
        "robustness", {name: grey(each, np.percentile(each, 99.5)) for name, each in planes.items()}
    )


def draw_activation(folder):
    bids, out = folder / "bold", folder / "bold-out"
    describe_phantoms(bids, truth=False)
    write_run(bids, "01")
    api.participant(bids, out, experiments=["activation"])
    twin, case = (
        read(out, f"sourcedata/cases/sub-01x{condition}/func/*_bold.nii.gz")
        for condition in ("null", "activation")
    )
    blobs = read(out, "sub-01/func/*desc-activation_dseg.nii.gz")
    z = fullest(blobs)
    mean, added = twin[:, :, z].mean(-1), (case - twin)[:, :, z].mean(-1)
    panels = {
        "The run's mean": grey(mean, mean.max()),
        "The truth, outlined": grey(mean, mean.max(), blobs[..., z]),
        "What was added, amplified": signed(added, added.max() / 2),
    }
    save("activation", panels)


def draw_changes(folder):
    (DOCS / "pictures").mkdir(exist_ok=True)
    draw_anatomical(folder)
    draw_activation(folder)


def draw_card(folder):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": 625})
        page.goto((folder / "out/baseline_segcard.html").as_uri())
        page.screenshot(path=(path := DOCS / "demo-card.png"))
    Image.open(path).convert("RGB").quantize(128).save(path, optimize=True)


if __name__ == "__main__":
    {"changes": draw_changes, "card": draw_card}[sys.argv[1]](Path(sys.argv[2]).resolve())
