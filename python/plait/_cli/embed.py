"""Lay out the events of cytometry files or other tables on one EmbedSOM map, and cluster them."""

import argparse
from pathlib import Path

from plait._cli import channel_options, common
from plait._cli.embed_options import OUTPUTS
from plait._cli.embed_options import add_arguments as add_arguments
from plait._cli.steps import Steps
from plait.cytometry import Experiment, Export, Model, Summary, train
from plait.cytometry._channels import title
from plait.cytometry._colors import GROUPINGS, NO_CLUSTERS
from plait.cytometry._training import expect_map_settings, weights_of

_USUAL_GRID = (16, 16)


def _weights(arguments: argparse.Namespace) -> dict[str, float]:
    weights: dict[str, float] = {}
    channel_options.settings("--weights", arguments.weights or [], float, weights)
    if "" in weights:
        raise ValueError("--weights takes a channel and its factor, as in CD3=2")
    return weights


def _expect_model_settings(arguments: argparse.Namespace, model: Model) -> None:
    """Refuses any of the `arguments` that asks for other training than `model` had."""
    seeded = arguments.html or arguments.layout == "tsne"
    for option in ("epochs", "sample") if seeded else ("epochs", "sample", "seed"):
        if getattr(arguments, option) is not None:
            raise ValueError(f"--{option} is for training, but --model gives a trained map")
    if arguments.grid not in (None, model.grid):
        raise ValueError(f"--grid differs from the model's, {'x'.join(map(str, model.grid))}")
    if arguments.standardize and all((c.mean, c.deviation) == (0, 1) for c in model.channels):
        raise ValueError("--standardize differs from the model, which was trained without it")
    trained = [channel.weight for channel in model.channels]
    if arguments.weights and weights_of(model.channels, _weights(arguments)) != trained:
        raise ValueError("--weights differs from those that the model was trained with")


def _expect_possible(arguments: argparse.Namespace, model: Model | None) -> None:
    """Refuses what would otherwise fail only after the files are read and the map is trained."""
    if not any(getattr(arguments, name) for name in OUTPUTS):
        raise ValueError("there is nothing to write; give -o, --fcs, --html or another output")
    if model:
        _expect_model_settings(arguments, model)
    clustered = arguments.clusters or (model and model.cluster_count)
    if (arguments.counts or arguments.medians) and not clustered:
        raise ValueError(NO_CLUSTERS)
    if not model:
        expect_map_settings(
            arguments.grid or _USUAL_GRID, clusters=arguments.clusters, layout=arguments.layout,
            k=arguments.k, smooth=arguments.smooth, adjust=arguments.adjust,
        )  # fmt: skip


def _train(
    arguments: argparse.Namespace, experiment: Experiment, gpu: str | None, step: Steps
) -> Model:
    seed, weights = arguments.seed or 0, _weights(arguments)
    with step("read"):
        colors = [word for word in arguments.color if set(word.split(",")).isdisjoint(GROUPINGS)]
        experiment._expect_channels([*colors, *weights])
        if "cluster" in arguments.color and not arguments.clusters:
            try:
                experiment._expect_channels(["cluster"])
            except ValueError:
                raise ValueError(NO_CLUSTERS) from None
        events = experiment.read(sample=arguments.sample, seed=seed)
    with step("train"):
        return train(
            events, arguments.grid or _USUAL_GRID, epochs=arguments.epochs or 10, seed=seed,
            standardize=arguments.standardize, weights=weights, device=gpu,
        )  # fmt: skip


def _report(experiment: Experiment, model: Model, summary: Summary) -> None:
    print(f"events: {summary.events.sum()}")
    print(f"non-finite: {summary.unplaced}")
    if summary.outside is not None:
        print(f"outside the plot: {summary.outside}")
    print(f"channels: {', '.join(title(c.name, c.label) for c in model.channels)}")
    for name, choice in experiment.choices.items():
        print(f"{name}: {choice}")
    print(f"landmarks: {len(model.landmarks)}")
    if model.cluster_count:
        print(f"events in each cluster: {', '.join(map(str, summary.counts.sum(axis=0)))}")


def run(arguments: argparse.Namespace) -> None:
    """Runs the command with its parsed `arguments`."""
    device, step, seed = common.choose_device(arguments.device), Steps(), arguments.seed or 0
    gpu = "cuda" if device == "cuda" else None
    model = Model.load(arguments.model) if arguments.model else None
    experiment = Experiment(arguments.files, **channel_options.chosen(arguments))
    layout = None if arguments.layout in (None, "grid", "tsne") else Path(arguments.layout)
    export = Export(
        experiment,
        **{name: getattr(arguments, name) for name in (*OUTPUTS, "color", "distance")},
        keep=[path for path in (arguments.model, arguments.spillover, layout) if path],
    )
    _expect_possible(arguments, model)

    model = model or _train(arguments, experiment, gpu, step)
    if arguments.clusters:
        with step("cluster"):
            model = model.with_clusters(arguments.clusters)
    if arguments.layout:
        with step("layout"):
            model = model.with_layout(arguments.layout, seed=seed)
    model = model.with_projection(k=arguments.k, smooth=arguments.smooth, adjust=arguments.adjust)
    with step("embed and write"):
        summary = export.write(model, seed=seed, device=gpu)
    _report(experiment, model, summary)
    step.report(device)
