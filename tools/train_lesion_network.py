"""Build `bidsgate/transforms/host/lesion_network.npz`. It needs PyTorch and the public scans.

python -m tools.train_lesion_network DATA_FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bidsgate.transforms.host.network import WEIGHT_STEPS
from tools.lesion_patches import draw_patch, read_scan

TARGET = Path(__file__).resolve().parent.parent / "bidsgate/transforms/host/lesion_network.npz"
COHORTS = {"ms-1mm": 3, "ms-catania": 3, "ms-tabriz": 3, "ms-clinical": 1.5}  # shares of patches
STEPS, BATCH, RATE = 6000, 4, 4e-3
# Each layer's channels in and out, and its kernel's width.
LAYERS = {
    "down2": (13, 16, 3),
    "down4": (16, 32, 3),
    "down8": (32, 32, 3),
    "across8": (32, 32, 3),
    "up4": (32, 32, 3),
    "narrow4": (32, 16, 1),
    "up2": (16, 16, 3),
    "mix": (29, 32, 1),
    "out": (32, 8, 1),
}


class Network(nn.Module):
    """What `bidsgate.transforms.host.network.lesion_chances` computes, for training."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleDict()
        for name, (before, after, width) in LAYERS.items():
            self.layers[name] = nn.Conv3d(before, after, width, padding=width // 2)
            nn.init.kaiming_normal_(self.layers[name].weight, a=0.5)
            nn.init.zeros_(self.layers[name].bias)
        self.layers["out"].weight.data *= 0.2
        self.layers["out"].bias.data -= 3  # most voxels are no lesion

    def forward(self, inputs, fine):
        middle = functional.max_pool3d(fine, 2)
        coarse = functional.max_pool3d(middle, 2)

        def layer(name, inside, values):
            return functional.relu(self.layers[name](values * inside.to(values.dtype)))

        def pooled(values, inside):
            return functional.avg_pool3d(values * inside, 2)

        def finer(values):
            return functional.interpolate(values, scale_factor=2)

        at_2mm = layer("down2", fine, inputs)
        at_4mm = layer("down4", middle, pooled(at_2mm, fine))
        at_8mm = layer("across8", coarse, layer("down8", coarse, pooled(at_4mm, middle)))
        at_4mm = layer("narrow4", middle, layer("up4", middle, at_4mm + finer(at_8mm)))
        at_2mm = layer("up2", fine, at_2mm + finer(at_4mm))
        return self.layers["out"](layer("mix", fine, torch.cat([at_2mm, inputs], 1)))

    def stored(self):
        weights = {}
        for name, layer in self.layers.items():
            kernel = layer.weight.detach().permute(2, 3, 4, 1, 0).flatten(0, 3)
            weights[name], weights[f"{name}_bias"] = kernel.numpy(), layer.bias.detach().numpy()
        return {name: np.int16(np.rint(each * WEIGHT_STEPS)) for name, each in weights.items()}


def read_cohorts(data, cohorts):
    """The scans, and each one's share of the patches."""
    scans, shares = [], []
    for cohort in cohorts:
        flairs = sorted((data / cohort).glob("sub-*/**/*_FLAIR.nii.gz"))
        for flair in flairs:
            subject = flair.name.split("_")[0]
            mask = next((data / cohort).glob(f"derivatives/expert/{subject}/anat/*.nii.gz"), None)
            scans.append(read_scan(flair, mask, np.random.default_rng(len(scans))))
            shares.append(COHORTS[cohort] / len(flairs))
    return scans, np.divide(shares, sum(shares))


def train(scans, shares):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    network = Network().to(memory_format=torch.channels_last_3d)
    optimiser = torch.optim.AdamW(
        network.parameters(), RATE, (0.9, 0.98), weight_decay=0.02, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, RATE, STEPS, pct_start=0.08, cycle_momentum=False
    )
    for _ in range(STEPS):
        patches = [draw_patch(scans[i], rng) for i in rng.choice(len(scans), BATCH, p=shares)]
        inputs, labels, weights, inside = (
            torch.from_numpy(np.array(each, np.float32)).permute(0, 4, 1, 2, 3)
            for each in zip(*patches, strict=True)
        )
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(inputs, inside).float()
        # Not Dice's loss, since the chances must add up to the load.
        loss = functional.binary_cross_entropy_with_logits(logits, labels, weights)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.3)
        optimiser.step()
        schedule.step()
    return network


def weights_without(data, left_out):
    cohorts = [name for name in COHORTS if name != left_out]
    return train(*read_cohorts(data, cohorts)).stored()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    np.savez_compressed(TARGET, **weights_without(parser.parse_args().data, None))


if __name__ == "__main__":
    main()
