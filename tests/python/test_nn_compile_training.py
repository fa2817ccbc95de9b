"""A compiled model under PyTorch's tools for training. Run as a script, it is one rank."""

import copy
import os
import subprocess
import sys
import weakref
from datetime import timedelta

import pytest

torch = pytest.importorskip("torch")

from random_networks import RandomNetwork, random_cloud  # noqa: E402
from test_nn_processes import (  # noqa: E402
    OPTIONS,
    ROWS,
    cloud,
    descend,
    inputs,
    learn,
    network,
    train_alone,
)
from torch import distributed  # noqa: E402
from torch.nn.parallel import DistributedDataParallel  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from plait import nn  # noqa: E402
from plait.nn._compiled import autograd, custom_op  # noqa: E402

close = torch.testing.assert_close
LIBRARIES = ("plait", "spconv")


def train_as_one_rank(rank, folder):
    store = distributed.FileStore(f"{folder}/store", 2)
    timeout = timedelta(seconds=300)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timeout)
    results = {}
    for library in LIBRARIES:
        for number, options in enumerate(OPTIONS):
            torch.manual_seed(rank)
            layers = network(library)
            used = list(layers.parameters())
            if options:  # which both allow a parameter that gets no gradient
                layers.unused = torch.nn.Parameter(torch.ones(3).double())
            model = DistributedDataParallel(nn.compile(layers, cloud(library, 9, 0)), **options)
            for step in range(len(ROWS)):
                learn(model, inputs(library, step, rank))
                assert not options or layers.unused.grad is None
                descend(torch.nn.ParameterList(used), [parameter.grad for parameter in used])
            results[library, number] = model.module.state_dict()
            results[library, number].pop("unused", None)
    torch.save(results, f"{folder}/{rank}.pt")
    distributed.barrier()
    distributed.destroy_process_group()


def test_two_ranks_train_as_the_model_does_even_when_clouds_are_empty(tmp_path):
    settings = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(rank), tmp_path], env=os.environ | settings)
        for rank in range(2)
    ]
    try:
        assert [rank.wait(timeout=400) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    trained = [torch.load(tmp_path / f"{rank}.pt") for rank in range(2)]
    for library in LIBRARIES:
        expected = train_alone(library)
        for number in range(len(OPTIONS)):
            close([states[library, number] for states in trained], expected)


@pytest.fixture
def pair(device):
    """A compiled model, and a copy of the model."""
    torch.manual_seed(0)
    model = network("plait").to(device)
    return nn.compile(model, cloud("plait", 9, 0).to(device)), copy.deepcopy(model)


def test_a_gradient_scaler_skips_the_step_that_overflows(pair, device):
    x, outcomes = cloud("plait", 60, 1).to(device, torch.float32), []
    for model in pair:
        optimizer = torch.optim.SGD(model.float().parameters(), 0.01)
        scaler = torch.amp.GradScaler(device, init_scale=2.0**30, backoff_factor=2.0**-24)
        for moves in (False, True):
            before = copy.deepcopy(list(model.parameters()))
            optimizer.zero_grad()
            with torch.autocast(device, torch.float16):
                loss = model(x).F.float().square().mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            assert all(map(torch.equal, before, model.parameters())) != moves
        outcomes.append((scaler.get_scale(), [p.grad for p in model.parameters()]))
    close(*outcomes, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_frees_the_activations_and_changes_no_gradient(
    pair, device, reentrant, monkeypatch
):
    x, outcomes, storages = cloud("plait", 60, 1).to(device), [], []

    def watched(tape, make=autograd.token_of):
        token = make(tape)
        storages.append(weakref.ref(token.untyped_storage()))
        return token

    monkeypatch.setattr(autograd, "token_of", watched)
    for model in pair:
        features = x.F.clone().requires_grad_()
        y = checkpoint(
            lambda f, model=model: model(x.with_features(f)).F, features, use_reentrant=reentrant
        )
        if not reentrant and torch.__version__ >= "2.11":
            assert storages[0]() is None
        y.sin().sum().backward()
        outcomes.append((features.grad, [p.grad for p in model.parameters()], model.state_dict()))
    close(*outcomes)


def test_saved_tensors_may_be_copied(pair, device):
    for model in pair:
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):
            y = model(cloud("plait", 60, 1).to(device))
        y.F.sin().sum().backward()
    close(*([p.grad for p in model.parameters()] for model in pair))


def test_a_functional_call_uses_the_given_tensors_and_then_the_models_own(pair, device):
    x, outcomes = cloud("plait", 60, 1).to(device), []
    for model in pair:
        before = copy.deepcopy(model.state_dict())
        weights = {name: (2 * p).detach().requires_grad_() for name, p in model.named_parameters()}
        buffers = {name: buffer + 1 for name, buffer in model.named_buffers()}
        y = torch.func.functional_call(model, (weights, buffers), (x,)).F
        close(model.state_dict(), before, rtol=0, atol=0)
        grads = torch.autograd.grad(y.sin().sum(), list(weights.values()))
        outcomes.append((y, grads, buffers, model(x).F))
    close(*outcomes)


@pytest.mark.usefixtures("fullgraph")
@pytest.mark.parametrize("seed", range(12))
def test_the_operator_has_the_shapes_and_gradients_that_it_declares(seed):
    features, indices = random_cloud(seed, 3, 3, [40, 30])
    x = nn.SparseTensor.from_indices(features.requires_grad_(), indices)
    fast = nn.compile(RandomNetwork(seed, x), x)
    trace = fast._traces[0][1]
    operands = trace.recipe.operands()
    levels = custom_op.levels_text([custom_op.RawLevel("indices", None, None, "error")])
    sources = [tensor for tensor in (features, *fast.parameters()) if tensor.requires_grad]
    wanted = "".join(str(int(tensor.requires_grad)) for tensor in (features, *operands))
    arguments = trace.text, levels, features, [indices], operands, None, wanted
    torch.library.opcheck(custom_op.network, arguments, test_utils="test_faketensor")

    def with_gradients(results):
        loss = sum(result.sin().sum() for result in results)
        flags = [result.requires_grad for result in results]
        return results, flags, torch.autograd.grad(loss, sources, allow_unused=True)

    got = custom_op.network(*arguments)
    run = autograd._Run(trace, features, x._parts()[1], fast._slabs)
    tensors = [features, *run.operands]
    run.wanted = [tensor.requires_grad for tensor in tensors]
    direct = list(autograd._Compiled.apply(run, *(t for t in tensors if t.requires_grad)))
    close(with_gradients(got[: len(direct)]), with_gradients(direct), rtol=0, atol=0)


if __name__ == "__main__":
    train_as_one_rank(int(sys.argv[1]), sys.argv[2])
