"""Ways to make a scan harder. Each takes an image and its brain mask, and returns both."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from bidsgate.imaging import Grid, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.resample import resample

# The 24 ways in which a header can lay a head along the axes, the right one first.
TURNS = [
    np.block([[turn.as_matrix().round(), np.zeros((3, 1))], [np.zeros(3), 1]])
    for turn in sorted(Rotation.create_group("O"), key=Rotation.magnitude)
]


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


def rigid(about_mm, degrees=(0, 0, 0), shift_mm=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    matrix[:3, 3] = np.add(about_mm, shift_mm) - matrix[:3, :3] @ about_mm
    return matrix


def centre_mm(brain):
    return brain.grid.crop(bounding_box(brain.data)).centre_mm


def biased(image, brain, direction=(1, -1, 1)):
    """A gain from 0.6 on one side of the brain to 1.4 on the other."""
    axes = np.ogrid[tuple(map(slice, image.grid.shape))]
    steps = np.array(direction) @ image.grid.affine[:3, :3]
    ramp = sum((axis * step).astype(np.float32) for axis, step in zip(axes, steps, strict=True))
    low, high = ramp[brain.data].min(), ramp[brain.data].max()
    gain = np.maximum(0.6 + 0.8 * (ramp - low) / (high - low), 0.3)
    return image.with_data(np.asfortranarray(image.data * gain)), brain


def tilted(image, brain, degrees=(25, 0, 0)):
    """The head turned within the voxels, not only in the header."""
    pull = rigid(centre_mm(brain), degrees)
    grid = Grid.covering(image.grid.corners_mm, max(1.5, image.grid.spacing_mm.min()))
    return resample(image, grid, pull=pull), resample(brain, grid, "nearest", pull=pull)


def sliced(image, brain, thickness_mm=4.0, axis=2):
    image, brain = image.canonical(), brain.canonical()
    step = thickness_mm / image.grid.spacing_mm[axis]
    scale = np.diag(np.where(np.arange(4) == axis, step, 1.0))
    grid = Grid(tuple(image.grid.shape / scale.diagonal()[:3]), image.grid.affine @ scale)
    mixed = ndimage.uniform_filter1d(image.data, max(round(step), 1), axis, mode="nearest")
    # A box of even width lies half a voxel back.
    back = np.eye(4)
    back[axis, 3] = -0.5 * (round(step) % 2 == 0)
    mixed = Image(mixed, Grid(image.grid.shape, image.grid.affine @ back))
    return resample(mixed, grid), resample(brain, grid, "nearest")


def slab(image, brain, low=0.25, high=0.85):
    """Only the slices between two shares of the brain's height."""
    image, brain = image.canonical(), brain.canonical()
    z = bounding_box(brain.data)[2]
    ends = (z.start + round(share * (z.stop - z.start)) for share in (low, high))
    box = (slice(None), slice(None), slice(*ends))
    return image.crop(box), brain.crop(box)


def scaled(image, brain, factor):
    matrix = np.diag([factor] * 3 + [1.0])
    return image.moved(matrix), brain.moved(matrix)


def child(image, brain):
    """Half the volume, so a thinner skull too, with less contrast."""
    return scaled(image.with_data(np.maximum(image.data, 0) ** 0.7), brain, 0.8)


def thin_skulled(image, brain):
    """A `child` whose scalp is drawn 5 mm towards the brain, at 2 mm."""
    grid = Grid.covering(image.grid.corners_mm, 2.0)
    brain = resample(brain, grid, "nearest")
    away = ndimage.distance_transform_edt(~brain.data)
    outward = np.array(np.gradient(ndimage.gaussian_filter(away, 1.5)))
    outward *= np.clip(away - 0.5, 0, 2.5) / (np.linalg.norm(outward, axis=0) + 1e-6)
    data = resample(image, grid).data
    drawn = ndimage.map_coordinates(data, np.indices(grid.shape) + outward, order=1)
    return child(Image(drawn, grid), brain)


def long_necked(image, brain):
    """The lowest slice repeated for 140 mm."""
    image, brain = image.canonical(), brain.canonical()
    slices = round(140 / image.grid.spacing_mm[2])
    down = np.eye(4)
    down[2, 3] = -slices
    data = np.pad(image.data, [(0, 0), (0, 0), (slices, 0)], mode="edge")
    grid = Grid(data.shape, image.grid.affine @ down)
    return Image(data, grid), Image(np.pad(brain.data, [(0, 0), (0, 0), (slices, 0)]), grid)


def noisy(image, brain, share=0.1):
    """Rician noise of a share of the brain's intensity."""
    rng, sigma = np.random.default_rng(0), share * np.median(image.data[brain.data])
    real, imaginary = (sigma * rng.standard_normal(image.data.shape, np.float32) for _ in range(2))
    return image.with_data(np.hypot(image.data + real, imaginary)), brain


def stripped(image, brain):
    return image.with_data(image.data * brain.data), brain


def restored(image, order, flips):
    """The same image as a file with another axis order would hold it."""
    turned = Image(image.data.transpose(order), image.grid.transpose(order))
    turned = turned.crop(tuple(slice(None, None, flip) for flip in flips))
    grid = Grid(turned.grid.shape, turned.grid.affine.astype(np.float32))
    return Image(np.asfortranarray(turned.data), grid)


def error_mm(matrix, brain):
    """How far a transform moves the brain's voxels, on average."""
    sparse = brain.crop((slice(None, None, 4),) * 3)
    points = sparse.grid.to_world(np.argwhere(sparse.data))
    return np.linalg.norm(points @ matrix[:3, :3].T + matrix[:3, 3] - points, axis=1).mean()


def z_scored(image, brain):
    return image.with_data((image.data - image.data.mean()) / image.data.std()), brain


def z_scored_within(image, brain):
    """As nnU-Net stores a stripped scan: the brain about 0, and 0 around it."""
    values = image.data[brain.data]
    return image.with_data((image.data - values.mean()) / values.std() * brain.data), brain


def raised(image, brain):
    return image.with_data(image.data + np.median(image.data[brain.data])), brain


def mp2rage(image, brain):
    """A T1w as the ratio of two noisy signals, which is uniform noise in air and bone."""
    level = image.data / np.percentile(image.data[brain.data], 80)
    ratio = np.interp(level, [0, 0.25, 0.62, 1, 1.6], [-0.45, -0.42, -0.08, 0.25, 0.45])
    angle = np.arcsin(2 * ratio.astype(np.float32)) / 2
    signal = np.where(brain.data, 1, np.clip((level - 0.15) / 0.25, 0, 1))
    noise = 0.025 * np.random.default_rng(0).standard_normal((2, 2, *level.shape), np.float32)
    first, second = (
        signal * part + real + 1j * imaginary
        for part, (real, imaginary) in zip((np.sin(angle), np.cos(angle)), noise, strict=True)
    )
    uniform = 0.5 + (first.conj() * second).real / (abs(first) ** 2 + abs(second) ** 2)
    return image.with_data(np.asfortranarray(4095 * uniform, np.float32)), brain
