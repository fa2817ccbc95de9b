"""Trains the network of `make demo`, a small MinkUNet, on generated streets.

python examples/street_training.py examples/street.plait [--steps 1000]

It sees the streets of seeds 1 to 64. The demo's has the seed 0.
"""

import argparse
from typing import Any

import numpy as np
import torch
from minkunet import Level, unit
from numpy.typing import NDArray
from street_scene import CLASSES, scan

import plait
from plait import nn

VOXEL_SIZE = 0.2
SEEDS = range(1, 65)


def augmented(
    points: NDArray[Any], labels: NDArray[Any], random: np.random.Generator
) -> tuple[nn.SparseTensor, torch.Tensor]:
    """A street that is turned, tilted, scaled and moved, as voxels with their commonest class."""
    angle = random.uniform(0, 2 * np.pi)
    transform = np.eye(3)
    transform[:2, :2] = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    transform[:2, 2] = random.normal(0, 0.02, 2)
    moved = points[:, :3] @ transform * random.uniform(0.9, 1.1) + random.uniform(-2, 2, 3)
    shares = torch.eye(len(CLASSES))[labels]
    voxels = plait.voxelize(torch.from_numpy(moved), VOXEL_SIZE, features=shares)
    x = nn.SparseTensor(torch.ones(len(voxels.coordinates), 1), voxels.coordinates)
    return x, voxels.features.argmax(dim=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", help="where the network goes")
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")

    torch.manual_seed(0)
    random = np.random.default_rng(0)
    streets = [scan(seed) for seed in SEEDS[: arguments.steps]]
    x, labels = augmented(*streets[0], random)
    rarity = labels.bincount().rsqrt()  # or the few voxels of lamp posts would not count
    head = nn.SparseConv3d(8, len(CLASSES), 1, bias=True)
    model = nn.compile(torch.nn.Sequential(unit(1, 8, 3), Level(8, 8, 8, 16), head), x)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=arguments.steps)
    for step in range(arguments.steps):
        x, labels = augmented(*streets[step % len(streets)], random)
        loss = torch.nn.functional.cross_entropy(model(x).F, labels, rarity)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    model.save(arguments.network, voxel_size=VOXEL_SIZE, fields=[1], classes=CLASSES)


if __name__ == "__main__":
    main()
