"""Trains a graph attention network (Velickovic and others) to find the communities of a graph.

python examples/graph_attention.py [cpu|cuda]
"""

import sys
from typing import NamedTuple

import torch

from plait.sparse import NamedFormats, Tensor, sddmm, softmax

COMMUNITIES, FEATURES = 4, 16


class Problem(NamedTuple):
    graph: Tensor
    features: torch.Tensor
    labels: torch.Tensor


class Attention(torch.nn.Module):  # type: ignore[misc]  # PyTorch's types are skipped
    """Gives each node a mean of its neighbours' features, with weights that it learns."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.project = torch.nn.Linear(inputs, outputs)
        self.score = torch.nn.Linear(outputs, 2)

    def forward(self, graph: Tensor, features: torch.Tensor) -> torch.Tensor:
        features = self.project(features)
        own, other = self.score(features).unbind(1)
        ones = torch.ones_like(own)
        # own[i] + other[j] for each edge (i, j), as a dot product.
        scores = sddmm(graph, torch.stack([own, ones], 1), torch.stack([ones, other], 1))
        weights = softmax(graph.with_values(torch.nn.functional.leaky_relu(scores, 0.2)))
        return weights @ features


class Network(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = Attention(FEATURES, 16), Attention(16, COMMUNITIES)

    def forward(self, graph: Tensor, features: torch.Tensor) -> torch.Tensor:
        return self.second(graph, torch.nn.functional.elu(self.first(graph, features)))


def make_problem(nodes: int, device: str) -> Problem:
    """A graph whose edges mostly stay within a community, and features that are mostly noise."""
    labels = torch.arange(nodes) % COMMUNITIES
    chance = torch.where(labels[:, None] == labels, 32 / nodes, 2 / nodes)
    edges = ((torch.rand(nodes, nodes) < chance) | torch.eye(nodes, dtype=torch.bool)).nonzero()
    graph = Tensor.from_coo(edges.to(device), torch.ones(len(edges), device=device), (nodes, nodes))
    features = torch.randn(nodes, FEATURES) + torch.eye(FEATURES)[labels]
    return Problem(graph.convert(NamedFormats.CSR), features.to(device), labels.to(device))


def train(device: str = "cpu", nodes: int = 1000, steps: int = 40) -> tuple[float, float]:
    """Learns from a fifth of the nodes. Returns the accuracy on the rest, before and after."""
    torch.manual_seed(0)
    graph, features, labels = make_problem(nodes, device)
    network, known = Network().to(device), nodes // 5
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02)

    def accuracy() -> float:
        with torch.no_grad():
            return float((network(graph, features).argmax(1) == labels)[known:].float().mean())

    before = accuracy()
    for _ in range(steps):
        optimizer.zero_grad()
        scores = network(graph, features)
        torch.nn.functional.cross_entropy(scores[:known], labels[:known]).backward()
        optimizer.step()
    return before, accuracy()


if __name__ == "__main__":
    before, after = train(sys.argv[1] if sys.argv[1:] else "cpu")
    print(f"the accuracy on held-out nodes went from {before:.0%} to {after:.0%}")
