"""Build `bidsgate/imaging/anatomy/icbm152.npz` from the ICBM152 2009a maps that nilearn ships.

    python tools/build_prior.py PATH/TO/nilearn/datasets/data

The template has a T1w image and grey- and white-matter maps. The regions are cut from those with
seeds and ellipsoids at the coordinates (MNI, mm) below; no scan or atlas of anyone else is used.
"""

import sys
from pathlib import Path

import edt
import nibabel as nib
import numpy as np
from scipy import ndimage
from skimage.segmentation import watershed

TARGET = Path(__file__).resolve().parent.parent / "bidsgate/imaging/anatomy/icbm152.npz"
LOW_MM, HIGH_MM = np.array([-88, -124, -88]), np.array([88, 92, 100])
X, Y, Z = np.meshgrid(*map(np.arange, LOW_MM, HIGH_MM + 1), indexing="ij", sparse=True)
X = np.abs(X)  # the template is symmetric, so each shape is given once


def load(folder: Path, name: str) -> np.ndarray:
    image = nib.load(folder / f"mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz")
    data = image.get_fdata(dtype=np.float32)
    shape = HIGH_MM - LOW_MM + 1
    offset = LOW_MM - image.affine[:3, 3]
    return ndimage.affine_transform(data / data.max(), np.ones(3), offset, shape, order=0)


def ellipsoid(centre: tuple, radii: tuple, lean: float = 0.0) -> np.ndarray:
    """`lean` is the millimetres that it moves outward for each one forward."""
    x, y, z = X - centre[0], Y - centre[1], Z - centre[2]
    return ((x - lean * y) / radii[0]) ** 2 + (y / radii[1]) ** 2 + (z / radii[2]) ** 2 <= 1


def tube(*points: tuple, radius: float) -> np.ndarray:
    """The voxels near a line through the points."""
    line = np.zeros(HIGH_MM - LOW_MM + 1, bool)
    for start, end in zip(points, points[1:], strict=False):  # noqa: RUF007
        line[tuple(np.rint(np.linspace(start, end, 100) - LOW_MM).astype(int).T)] = True
    return away_from(line | line[::-1]) <= radius


def away_from(mask: np.ndarray) -> np.ndarray:
    return edt.edt(~mask)


def lateral_ventricles(fluid: np.ndarray) -> np.ndarray:
    course = [(12, 24, 4), (7, 10, 13), (10, -10, 23), (17, -28, 23), (25, -41, 13), (30, -48, 4)]
    near = tube(*course, radius=10) | tube((30, -48, 4), (24, -75, 4), radius=6)
    # The third ventricle and the cisterns above and behind the thalamus are not part of them.
    cisterns = (Y < -2) & (Z < 15) & (X < 8) | ellipsoid((0, -32, 4), (21, 17, 13))
    pieces, _ = ndimage.label(near & ~cisterns & (fluid > 0.4) & (X > 0))
    sizes = np.bincount(pieces.ravel())
    return (sizes[pieces] > 1000) & (pieces > 0)


def deep_grey(grey: np.ndarray) -> np.ndarray:
    """The nuclei, with hippocampus and amygdala: neither white matter nor cortex."""
    # These two are nearly as bright as white matter, and the tissue maps split them.
    thalamus = ellipsoid((11.5, -19, 7), (10.5, 16.5, 10.5), lean=-0.3)
    pallidum = ellipsoid((21, -5, -1), (6.5, 15, 7), lean=-0.45)
    putamen = ellipsoid((26, 0, 1), (8.5, 23, 15), lean=-0.28)
    caudate = tube((9, 11, -6), (13, 15, 5), (14, 4, 17), (16, -14, 22), radius=9)
    medial_temporal = tube((23, -4, -20), (28, -18, -17), (29, -29, -9), (22, -38, 1), radius=7)
    return thalamus | pallidum | (putamen | caudate | medial_temporal) & (grey > 0.3)


def infratentorial(t1w: np.ndarray, brain: np.ndarray) -> np.ndarray:
    """Brainstem and cerebellum: flooded from inside, so the border follows the dark tentorium."""
    below = (
        ellipsoid((0, -62, -38), (42, 20, 12))
        | ellipsoid((0, -56, -22), (12, 12, 16))
        | tube((0, -42, -66), (0, -28, -34), (0, -27, -14), radius=7)
        | tube((25, -40, -28), (42, -58, -32), (30, -78, -32), (8, -80, -30), radius=3)
        | tube((12, -45, -17), (22, -58, -21), radius=2)
    )
    above = (
        (Z > 6)
        | (Y > -6)
        | (X > 60)
        | (Z > -7) & ((X > 12) | (Y > -30))
        | tube((26, -12, -30), (36, -32, -21), (41, -52, -15), (30, -76, -10), radius=3)
        | tube((30, -76, -10), (14, -92, -10), (10, -72, -3), (20, -48, -5), radius=3)
        | tube((20, -48, -5), (24, -32, -15), (22, -18, -24), radius=2)
        | tube((48, -20, -28), (54, -45, -19), (44, -72, -11), radius=3)
    )
    flooded = watershed(
        -ndimage.gaussian_filter(t1w, 0.7), below + 2 * (above & ~below), mask=brain
    )
    # The midbrain ends at a plane that rises towards the back.
    stem = brain & tube((0, -26, -38), (0, -24, -14), radius=19) & (Y < -8)
    inside = ((flooded == 1) | stem) & (np.maximum(-20 - 0.9 * (Y + 14), -24) > Z) & (Z < 4)
    inside &= (Y < -38) | (Z < -5)
    nearer = away_from(inside) < away_from(brain & ~inside)
    return nearer & nearer[::-1]


def main(folder: Path) -> None:
    t1w, grey, white = (load(folder, name) for name in ("t1", "gm", "wm"))
    brain = ndimage.binary_fill_holes(t1w > 0)
    fluid = np.clip(brain - grey - white, 0, 1)
    ventricles, nuclei = lateral_ventricles(fluid), deep_grey(grey)
    below = infratentorial(t1w, brain)
    # The brainstem's nuclei count as white matter, as in FreeSurfer.
    stem = below & tube((0, -42, -66), (0, -27, -34), (0, -25, -12), radius=15) & (Y > -46)
    stem &= (Y > -38) | (Z < -48)
    midbrain = ellipsoid((0, -23, -13), (20, 16, 11)) & brain & ~nuclei
    # Masks and slabs end at various heights in the medulla, so its lower part is left alone.
    usable = brain & ~nuclei & (Z > -54)
    other_fluid = (fluid > 0.4) & (away_from(ventricles) > 3)
    cortex = (grey > 0.5) & (away_from(nuclei) > 3) & (away_from(ventricles) > 4)
    horns = ventricles | tube((31, -50, 4), (27, -66, 4), (19, -82, 3), radius=1)
    maps = {
        "grey": grey * brain,
        "white": white * brain,
        "fluid": fluid,
        "placeable": np.where(stem, np.minimum(white + grey, 1), white) * usable,
        "nuclei": nuclei,
        "ventricles": ventricles,
        # Where an enlarged ventricle may reach: nearer to it than to any other fluid or cortex.
        "ventricle_reach": brain & (away_from(horns) < 1.5 * away_from(other_fluid | cortex)),
        "infratentorial": below,
        "brainstem": stem | midbrain,
    }
    stored = {
        # 32 levels are plenty for a prior, and compress to half the size.
        name: np.rint(
            ndimage.gaussian_filter(values.astype(np.float32), 0.6)[::2, ::2, ::2] * 31
        ).astype(np.uint8)
        for name, values in maps.items()
    }
    depth_mm = ndimage.gaussian_filter(edt.sdf(brain), 1.0)[::2, ::2, ::2]
    stored["depth_quarter_mm"] = np.rint(np.clip(depth_mm, -14, 20) * 4).astype(np.int8)
    np.savez_compressed(TARGET, origin_mm=LOW_MM, **stored)
    print(f"{TARGET}: {TARGET.stat().st_size:,} bytes")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
