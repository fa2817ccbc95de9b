"""Trains a small MinkUNet to label generated scenes from their shape alone, and saves it.

python examples/minkunet.py [--save net.plait] [--plot scene.png] [--no-compile] [--device cuda]

The saved network needs no PyTorch. Give it to `plait run`, or to examples/label_frames.cpp.
"""

import argparse
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import plait
from plait import nn

CLASSES = {"ground": "tan", "box": "royalblue", "ball": "crimson", "pole": "seagreen"}
VOXEL_SIZE = 0.25
Floats = NDArray[np.float64]


def surface(kind: str, random: np.random.Generator) -> Floats:
    """Points on one object that stands at the origin."""
    if kind == "pole":
        return np.asarray(random.uniform((0, 0, 0), (0.15, 0.15, random.uniform(3, 4.5)), (200, 3)))
    rays = random.normal(size=(1500, 3))
    if kind == "ball":
        points = rays / np.linalg.norm(rays, axis=1, keepdims=True) * random.uniform(0.7, 1.1)
    else:
        points = rays / np.abs(rays).max(axis=1, keepdims=True) * random.uniform(0.5, 1.0, 3)
    return np.asarray(points - (0, 0, points[:, 2].min()))


def scene(seed: int) -> Floats:
    """Rows of x, y, z and class: uneven ground with four objects."""
    random = np.random.default_rng(seed)
    ground = random.uniform((0, 0, 0), (6, 6, 0.1), (2000, 3))
    parts = [np.c_[ground, np.zeros(len(ground))]]
    labels = random.permutation([1, 2, 3, int(random.integers(1, 4))])
    for label, corner in zip(labels, [(1.5, 1.5), (1.5, 4.5), (4.5, 1.5), (4.5, 4.5)], strict=True):
        place = np.r_[corner + random.uniform(-0.4, 0.4, 2), 0.3]
        points = surface(list(CLASSES)[label], random) + place
        parts.append(np.c_[points, np.full(len(points), label)])
    return np.asarray(np.concatenate(parts) + np.append(random.uniform(-5, 5, 3), 0))


def batch(seeds: Iterable[int], device: str) -> tuple[nn.SparseTensor, torch.Tensor]:
    """Every feature is 1, so the network has only the coordinates to go by."""
    scenes = [scene(seed) for seed in seeds]
    rows = torch.from_numpy(np.concatenate(scenes)).to(device)
    voxels = plait.voxelize(
        rows[:, :3],
        VOXEL_SIZE,
        features=rows[:, 3:],
        reduce="max",
        batch_dims=np.cumsum([0, *map(len, scenes)]),
    )
    ones = torch.ones(len(voxels.coordinates), 1, device=device)
    x = nn.SparseTensor(ones, voxels.coordinates, batch_dims=voxels.batch_dims)
    return x, voxels.features[:, 0].long()


def unit(*arguments: Any, **options: Any) -> torch.nn.Module:
    conv = nn.SparseConv3d(*arguments, **options)
    return torch.nn.Sequential(conv, nn.BatchNorm(conv.out_channels), nn.ReLU())


class Level(torch.nn.Module):
    """Goes down by 2, runs a residual block and the coarser levels, comes back and merges."""

    def __init__(self, fine: int, coarse: int, *deeper: int) -> None:
        super().__init__()
        self.down = unit(fine, coarse, 2, stride=2)
        self.block = unit(coarse, coarse, 3)
        self.inner = Level(coarse, *deeper) if deeper else torch.nn.Identity()
        self.up = unit(coarse, fine, 2, stride=2, transposed=True)
        self.merge = unit(2 * fine, fine, 3)

    def forward(self, x: nn.SparseTensor) -> Any:
        coarse = self.down(x)
        coarse = self.inner(coarse + self.block(coarse))
        return self.merge(nn.cat([x, self.up(coarse)]))


def train(steps: int, device: str, compiled: bool) -> torch.nn.Module:
    torch.manual_seed(0)
    head = nn.SparseConv3d(16, len(CLASSES), 1, bias=True)
    model = torch.nn.Sequential(unit(1, 16, 3), Level(16, 32, 32), head).to(device)
    if compiled:
        model = nn.compile(model, batch([0], device)[0])
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=steps)
    for step in range(steps):
        x, labels = batch([2 * step, 2 * step + 1], device)
        loss = torch.nn.functional.cross_entropy(model(x).F, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    return model.eval()


def draw(path: str, cells: NDArray[Any], panels: dict[str, NDArray[Any]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5), layout="constrained")
    for column, (title, labels) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), column, projection="3d", title=title)
        for label, (name, colour) in enumerate(CLASSES.items()):
            axes.scatter(*cells[labels == label].T, c=colour, s=14, marker="s", label=name)
        axes.set_aspect("equal")
    axes.legend()
    figure.savefig(path, bbox_inches="tight")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="minkunet.png", help="where the picture goes")
    parser.add_argument("--save", default="minkunet.plait", help="where the network goes")
    parser.add_argument("--no-compile", action="store_true", help="train layer by layer")
    parser.add_argument("--steps", type=int, default=80)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")

    model = train(arguments.steps, arguments.device, compiled=not arguments.no_compile)
    unseen = 2 * arguments.steps
    x, labels = batch(range(unseen, unseen + 8), arguments.device)
    with torch.no_grad():
        predicted = model(x).F.argmax(dim=1)
    right = (predicted == labels).float()
    print(f"held-out accuracy: {right.mean():.1%}")
    for label, name in enumerate(CLASSES):
        print(f"  {name}: {right[labels == label].mean():.1%}")

    # The file says how points become the input: voxels of this size, each with the feature 1.
    nn.compile(model, x).save(arguments.save, voxel_size=VOXEL_SIZE, fields=[1], classes=[*CLASSES])
    print(f"saved {arguments.save}")

    first = x.indices[:, 0] == 0
    cells, truth, guess = (values[first].cpu().numpy() for values in (x.C, labels, predicted))
    draw(arguments.plot, cells, {"a held-out scene": truth, "predicted": guess})


if __name__ == "__main__":
    main()
