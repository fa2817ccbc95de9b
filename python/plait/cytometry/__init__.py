"""Cytometry, from FCS files to maps and populations. `plait embed` is a thin layer over it.

An `Experiment` names the files and prepares their channels, `train` makes a `Model` of their
events, and an `Export` writes what the model makes of every event.
"""

from plait._pickled import publish as _publish
from plait.cytometry._experiment import Events, Experiment
from plait.cytometry._export import Export, Summary
from plait.cytometry._model import Embedding, Model
from plait.cytometry._plot import plot_map
from plait.cytometry._preparation import Channel, Preparation
from plait.cytometry._training import train
from plait.cytometry._transforms import Transform, logicle
from plait.cytometry._viewer.document import viewer_page

__all__ = [
    "Channel",
    "Embedding",
    "Events",
    "Experiment",
    "Export",
    "Model",
    "Preparation",
    "Summary",
    "Transform",
    "logicle",
    "plot_map",
    "train",
    "viewer_page",
]

_publish(__name__)
