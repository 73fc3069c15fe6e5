"""Two processes against one. They are started once, for all of the cases."""

import os
from datetime import timedelta
from functools import partial

import pytest
import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from occamlab.models.torch_private import Watcher
from occamlab.optim import AGD, Modular
from occamlab.optim.ranks import whole
from tests.optim.adapters import LowRank
from tests.optim.zoo import loss_of, problem, train

pytestmark = pytest.mark.slow
STEPS = 10  # the ninth reuses the sketches of the eighth
planned = partial(Modular, steps=STEPS, weight_decay=0.1)
MODELS = ["mlp", "attention", "grouped 1-D", "adapter"]


def case(name):
    torch.manual_seed(0)
    model, x, y = problem(name if name in MODELS[:3] else "mlp")
    if name == "adapter":
        model[0] = LowRank(model.requires_grad_(False)[0], rank=3)
    elif name == "square":
        model = nn.Sequential(*(nn.Linear(6, 6) for _ in range(4)), nn.Linear(6, 7, bias=False))
    return model.double(), x.double() if x.is_floating_point() else x, y


def flat(model):
    return torch.cat([whole(parameter.detach()).flatten() for parameter in model.parameters()])


def trained(name, make=planned, wrap=lambda model: model, rows=slice(None), steps=STEPS):
    model, x, y = case(name)
    train(model := wrap(model), make(model), x[rows], y[rows], steps)
    return flat(model)


class Products(Watcher):
    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten.bmm.default:
            self.count += args[0].numel() * args[1].shape[2]
        return func(*args, **(kwargs or {}))


def work(wrap):
    model, x, y = case("square")
    optimizer = planned(model := wrap(model))
    loss_of(model, x, y).backward()
    with Products() as products:
        optimizer.step()
    return products.count


def sharded(model):
    from torch.distributed.fsdp import fully_shard

    return fully_shard(model)


def resumed(rows, folder):
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

    _, x, y = case("attention")
    first, second = ((m, planned(m)) for m in (sharded(case("attention")[0]) for _ in range(2)))
    train(*first, x[rows], y[rows], STEPS - 2)
    saved, loaded = (
        dict(zip(["model_state_dict", "optim_state_dict"], get_state_dict(*pair), strict=True))
        for pair in (first, second)
    )
    checkpoint.save(saved, checkpoint_id=folder)
    checkpoint.load(loaded, checkpoint_id=folder)
    set_state_dict(*second, **loaded)
    train(*second, x[rows], y[rows], 2)
    return flat(second[0])


def run_rank(rank, folder):
    if os.path.exists("/sys/class/net/lo"):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    store, timeout = (folder / "store").as_uri(), timedelta(minutes=2)
    distributed.init_process_group("gloo", store, timeout, rank=rank, world_size=2)
    rows, found = slice(rank, None, 2), {}
    for way, wrap in {"DDP": DistributedDataParallel, "FSDP": sharded}.items():
        found |= {(way, name): trained(name, wrap=wrap, rows=rows) for name in MODELS}
        found[way, "work"] = work(wrap)
    found["AGD"] = trained("mlp", AGD, DistributedDataParallel, rows)
    found["resumed"] = resumed(rows, folder / "checkpoint")
    found["apart"] = trained("mlp", rows=rows, steps=3 + rank)
    model, x, y = case("mlp")
    optimizer = planned(model := DistributedDataParallel(model))
    with model.join():
        train(model, optimizer, x, y, 2 + rank)
    found["joined"] = flat(model)
    torch.save(found, folder / str(rank))
    distributed.destroy_process_group()


def test_two_processes_share_the_work_and_match_one(tmp_path):
    torch.multiprocessing.spawn(run_rank, (tmp_path,), nprocs=2)
    ranks = [torch.load(tmp_path / str(rank)) for rank in range(2)]
    expected = {(way, name): trained(name) for way in ("DDP", "FSDP") for name in MODELS}
    for key, weights in (expected | {"AGD": trained("mlp", AGD)}).items():
        assert torch.equal(ranks[0][key], ranks[1][key]), key
        assert torch.allclose(ranks[0][key], weights, atol=1e-5), key
    for way in ("DDP", "FSDP"):
        parts = [found[way, "work"] for found in ranks]
        assert sum(parts) == work(lambda model: model) > 1.5 * max(parts)
    for rank, found in enumerate(ranks):
        assert torch.equal(found["resumed"], found["FSDP", "attention"])
        alone = trained("mlp", rows=slice(rank, None, 2), steps=3 + rank)
        assert torch.allclose(found["apart"], alone)
        assert torch.allclose(found["joined"], trained("mlp", steps=3), atol=0.05)
