"""A small 2D U-Net for FLAIR lesions, as a lab would train one on a few labelled patients."""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional

STEPS = (300, 900, 2400)  # the network is kept after so many
WIDTHS = (8, 16, 24, 32)
PATCH, BATCH = 64, 12


def block(before, after):
    return nn.Sequential(
        nn.Conv2d(before, after, 3, padding=1, bias=False),
        nn.BatchNorm2d(after),
        nn.ReLU(inplace=True),
        nn.Conv2d(after, after, 3, padding=1, bias=False),
        nn.BatchNorm2d(after),
        nn.ReLU(inplace=True),
    )


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(map(block, (1, *WIDTHS[:-1]), WIDTHS))
        self.up = nn.ModuleList(
            block(WIDTHS[level] + WIDTHS[level + 1], WIDTHS[level]) for level in (2, 1, 0)
        )
        self.last = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, values):
        skipped = []
        for layer in self.down[:-1]:
            skipped.append(layer(values))
            values = functional.max_pool2d(skipped[-1], 2)
        values = self.down[-1](values)
        for layer in self.up:
            finer = functional.interpolate(values, scale_factor=2)
            values = layer(torch.cat([finer, skipped.pop()], 1))
        return self.last(values)


def patch(flair, expert, centres, rng):
    """An axial patch and its labels, with flips, gamma, gain, noise and averaged slices."""
    x, y, z = centres[rng.integers(len(centres))]
    x = np.clip(x - rng.integers(8, PATCH - 8), 0, expert.shape[0] - PATCH)
    y = np.clip(y - rng.integers(8, PATCH - 8), 0, expert.shape[1] - PATCH)
    slices = 1
    if flair.spacing_mm[2] < 2 and rng.random() < 0.4:
        slices = rng.integers(2, 8)
    box = np.s_[x : x + PATCH, y : y + PATCH, z : z + slices]
    values = np.maximum(flair.ratio[box].mean(axis=2), 0)
    values = values ** rng.uniform(0.75, 1.3) * rng.uniform(0.92, 1.08)
    values = values + (values > 0) * rng.normal(0, rng.uniform(0, 0.05), values.shape)
    pair = np.array([values, expert[box].mean(axis=2) >= 0.5], np.float32)
    if rng.random() < 0.5:
        pair = pair[:, ::-1]
    return pair


def train_unets(flairs, experts):
    """One network's snapshots, by their number of steps."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    in_lesions = [np.argwhere(expert) for expert in experts]
    in_brain = [np.argwhere(flair.brain)[::50] for flair in flairs]
    network = UNet().to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(network.parameters(), 2e-3)
    kept = {}
    for step in range(1, STEPS[-1] + 1):
        pairs = []
        for index in rng.integers(len(flairs), size=BATCH):
            centres = in_lesions if rng.random() < 0.5 else in_brain
            pairs.append(patch(flairs[index], experts[index], centres[index], rng))
        values, labels = torch.from_numpy(np.array(pairs)).split(1, dim=1)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(values).float()
        chances = logits.sigmoid()
        dice = (2 * (chances * labels).sum() + 1) / (chances.sum() + labels.sum() + 1)
        loss = functional.binary_cross_entropy_with_logits(logits, labels) + 1 - dice
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step in STEPS:
            kept[step] = copy.deepcopy(network).eval()
    return kept


@torch.inference_mode()
def unet_chances(network, flair):
    """Each voxel's chance of being lesion."""
    slices = torch.from_numpy(np.ascontiguousarray(flair.ratio.transpose(2, 0, 1)))[:, None]
    width, height = slices.shape[2:]
    padded = functional.pad(slices, (0, -height % 8, 0, -width % 8))
    with torch.autocast("cpu", torch.bfloat16):
        logits = torch.cat([network(some) for some in padded.split(4)])
    chances = logits.float().sigmoid()[:, 0, :width, :height]
    return chances.numpy().transpose(1, 2, 0) * flair.brain
