import pytest

import plait

torch = pytest.importorskip("torch")

DISTANCES = ["sqeuclidean", "euclidean", "cosine"]


def points(count, seed, device):
    generator = torch.Generator().manual_seed(seed)
    return (
        torch.randn(count, 3, dtype=torch.float64, generator=generator).to(device).requires_grad_()
    )


@pytest.mark.parametrize("metric", [*DISTANCES, "inner_product"])
def test_gradients_agree_with_differences(device, metric):
    x, y = points(4, 0, device), points(6, 1, device)
    index = plait.KnnIndex(y.detach(), metric=metric)

    def distances(x, y):
        padded = plait.radius_neighbors(x, y, 1.5, 7, metric=metric, index_dtype=torch.int32)[0]
        graph = plait.radius_graph(x, y, [0, 1.5, 1, 9], metric=metric)
        nearest = plait.knn(x, y, 2, metric=metric).distances
        return nearest, padded.nan_to_num(0, 0, 0), graph.distances, index.query(x, 2).distances

    assert torch.autograd.gradcheck(distances, (x, y), fast_mode=True)
    assert torch.autograd.gradgradcheck(distances, (x, y), fast_mode=True)


@pytest.mark.parametrize("metric", DISTANCES)
def test_missing_neighbours_and_zero_distances_give_zero(device, metric):
    x = torch.tensor([[1.0, 2], [1, 2], [torch.nan, 0]], device=device, requires_grad=True)
    distances, indices = plait.knn(x, x, 4, metric=metric)
    assert not indices.requires_grad
    distances.backward(torch.where(indices < 0, torch.nan, 1.0))
    assert x.grad.tolist() == [[0, 0]] * 3


def test_a_products_gradient_is_the_other_row(device):
    x = torch.tensor([[1.0, 2], [torch.nan, 0]], device=device, requires_grad=True)
    y = torch.tensor([[3.0, 5], [-7, 1], [0, torch.inf]], device=device, requires_grad=True)
    products, indices = plait.knn(x, y, 4, metric="inner_product")
    products.backward(torch.where(indices < 0, torch.nan, 1.0 + indices))
    assert x.grad.tolist() == [[-11, 7], [0, 0]]
    assert y.grad.tolist() == [[1, 2], [2, 4], [0, 0]]


def test_a_zero_row_has_no_cosine_gradient(device):
    x = torch.tensor([[0.0, 0], [1, 2]], device=device, requires_grad=True)
    plait.knn(x, x, 1, metric="cosine", exclude_self=True).distances.sum().backward()
    assert x.grad.tolist() == [[0, 0]] * 2


def test_the_gradient_of_a_reference_with_many_queries_repeats(device):
    x = points(30_000, 0, device).detach().float()
    y = torch.zeros(1, 3, device=device, requires_grad=True)
    first, *others = (torch.autograd.grad(plait.knn(x, y, 1)[0].sum(), y)[0] for _ in range(3))
    assert all(torch.equal(first, other) for other in others)
    torch.testing.assert_close(first[0].double(), -2 * x.double().sum(0), atol=2e-3, rtol=0)


def test_narrow_and_empty_inputs_get_gradients(device):
    x = torch.tensor([[1.0], [4]], dtype=torch.bfloat16, device=device, requires_grad=True)
    y = torch.tensor([[2.0]], device=device, requires_grad=True)
    for references in y, y[:0]:
        plait.knn(x, references, 1).distances.sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([[-2], [4]], [[-2]])


def test_an_index_refuses_references_whose_gradient_it_would_lose(device):
    with pytest.raises(ValueError, match="references requires a gradient"):
        plait.KnnIndex(points(3, 0, device))
