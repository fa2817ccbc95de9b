import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")

from plait.compat import torch_cluster  # noqa: E402

LINE = [0.0, 1, 3, 7, 0, 2]
BATCH = [0, 0, 0, 0, 2, 2]


@pytest.fixture
def line(device):
    x = torch.tensor(LINE, device=device, requires_grad=True)
    return x[:, None], torch.tensor(BATCH, device=device)


def test_knn_searches_x_for_each_y_without_padding(line):
    x, batch = line
    edges = torch_cluster.knn(x, x[[2, 0, 5]], 3, batch, batch.new_tensor([0, 1, 2]))
    assert edges.dtype == torch.int64
    assert edges.tolist() == [[0, 0, 0, 2, 2], [2, 1, 0, 5, 4]]
    assert torch_cluster.knn(x, x[:1], 10**12, batch, batch[:1]).tolist() == [[0] * 4, [0, 1, 2, 3]]
    rows = x.new_tensor([[9, 0], [1, 1]])
    assert torch_cluster.knn(rows, x.new_tensor([[1, 0]]), 1, cosine=True).tolist() == [[0], [0]]


def test_knn_graph_follows_the_flow_and_gives_duplicates_k_edges(line):
    x, batch = line
    nodes, nearest = list(range(6)), [1, 0, 1, 2, 5, 4]
    assert torch_cluster.knn_graph(x, 1, batch).tolist() == [nearest, nodes]
    assert torch_cluster.knn_graph(x, 1, batch, flow="target_to_source").tolist() == [
        nodes,
        nearest,
    ]
    assert torch_cluster.knn_graph(x, 1, batch, loop=True).tolist() == [nodes, nodes]
    assert torch_cluster.knn_graph(x * 0, 2)[1].bincount().tolist() == [2] * 6


@pytest.mark.parametrize("cap", [32, 10**12])
def test_the_radius_is_strict(line, cap):
    x, batch = line
    assert torch_cluster.radius(x, x[2:3], 3, max_num_neighbors=cap).tolist() == [
        [0] * 3,
        [2, 5, 1],
    ]
    assert torch_cluster.radius_graph(x, 2, batch, False, cap).tolist() == [[1, 0], [0, 1]]
    assert torch_cluster.radius_graph(x, 0, batch, True, cap).shape == (2, 0)


@pytest.mark.parametrize("cap", [2, 300])
def test_a_capped_radius_keeps_the_nearest(device, cap):
    x = torch.arange(400.0, device=device).flip(0)
    edges = torch_cluster.radius_graph(x, 1000, max_num_neighbors=cap)
    assert edges[1].bincount().tolist() == [cap] * 400
    assert edges[0, -cap:].tolist() == list(range(398, 398 - cap, -1))


def test_nearest_has_x_as_the_queries(line):
    x, batch = line
    assert torch_cluster.nearest(x, x[[0, 3, 5]], batch, batch[[0, 3, 5]]).tolist() == [
        0,
        0,
        0,
        1,
        2,
        2,
    ]
    with pytest.raises(ValueError, match="row 4 of x has no row of y in its batch"):
        torch_cluster.nearest(x, x[:2], batch, batch[:2])


def test_fps_picks_a_share_of_each_cloud(line):
    x, batch = line
    assert torch_cluster.fps(x, batch, 0.6, random_start=False).tolist() == [0, 3, 2, 4, 5]
    assert torch_cluster.fps(x, random_start=False, ptr=[0, 4, 6]).tolist() == [0, 3, 4]
    torch.manual_seed(0)
    starts = {tuple(torch_cluster.fps(x, batch, 0.1).tolist()) for _ in range(80)}
    assert starts == {(a, b) for a in range(4) for b in (4, 5)}


def test_bad_input(line):
    x, batch = line
    with pytest.raises(ValueError, match="knn_graph: batch must be sorted"):
        torch_cluster.knn_graph(x, 1, batch.flip(0))
    with pytest.raises(ValueError, match="batch_y must have one value for each of the 6 rows"):
        torch_cluster.radius(x, x, 1, batch, batch[1:])
    with pytest.raises(ValueError, match="flow must be"):
        torch_cluster.radius_graph(x, 1, flow="both")
    with pytest.raises(ValueError, match="ratio must be above 0 and at most 1"):
        torch_cluster.fps(x, ratio=1.5)


PROGRAM = """
import plait.compat
plait.compat.install()
import torch, torch_geometric.typing as flags
assert flags.WITH_KNN and flags.WITH_RADIUS and flags.WITH_FPS and flags.WITH_NEAREST
x, ptr = torch.tensor([[0.0], [1], [5]], requires_grad=True), torch.tensor([0, 3])
ops = torch.ops.pyg
print(ops.knn(x, x[2:], None, None, 2, False, 1).tolist(), ops.fps(x, ptr, 0.5, False).tolist())
print(ops.radius(x, x, ptr, ptr, 2, 32, 1, True).tolist())
print(ops.nearest(x, x[1:], None, None).tolist())
"""


def test_install_serves_the_operators_of_pytorch_geometric(tmp_path):
    (package := tmp_path / "torch_geometric").mkdir()  # a stand-in, which has only the flags
    (package / "__init__.py").touch()
    (package / "typing.py").write_text("WITH_KNN = WITH_RADIUS = WITH_FPS = WITH_NEAREST = False")
    (tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run([sys.executable, tmp_path / "program.py"], capture_output=True, text=True)
    wanted = "[[0, 0], [2, 1]] [0, 2]\n[[0, 1], [1, 0]]\n[0, 0, 1]\n"
    assert done.stdout == wanted, done.stderr
