from functools import cache, partial

import numpy as np
import pytest
import torch
from torch import nn

from occamlab import InputError
from occamlab.diagnostics import coordinate_check
from occamlab.models import mlp, parameterize, resnet, transformer
from occamlab.optim import AGD

RNG = np.random.default_rng(0)
ROWS, LABELS = RNG.normal(size=(16, 8)), np.arange(16) % 4
TOKENS = RNG.integers(11, size=(4, 9))
OPTIMIZERS = {
    "sgd": lambda model: torch.optim.SGD(model.parameters(), 0.1),
    "adam": lambda model: torch.optim.Adam(model.parameters(), 1e-3, eps=1e-16),
    "agd": AGD,
}


def tied(width):
    model = nn.Sequential(nn.Embedding(11, width), nn.Linear(width, width), nn.Tanh())
    model.append(nn.Linear(width, 11))
    model[-1].weight = model[0].weight
    return model


MODELS = {
    "mlp": (lambda width: mlp(8, 4, width=width), ROWS, LABELS, (64, 512)),
    "resnet": (
        lambda width: resnet((1, 4, 4), 4, width=width),
        RNG.normal(size=(16, 1, 4, 4)),
        LABELS,
        (16, 64),
    ),
    "transformer": (
        lambda width: transformer(8, 11, depth=1, width=width),
        TOKENS[:, :-1],
        TOKENS[:, 1:],
        (64, 256),
    ),
    "tied": (tied, TOKENS[:, :-1], TOKENS[:, 1:], (128, 512)),
}


@cache
def check(name, scheme, optimizer):
    build, x, y, widths = MODELS[name]
    return coordinate_check(
        lambda width: parameterize(build(width), scheme, optimizer=optimizer),
        x,
        y,
        optimizer=OPTIMIZERS[optimizer],
        widths=widths,
        repeats=3,
    )


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize(
    "name", ["mlp", *(pytest.param(n, marks=pytest.mark.slow) for n in ("resnet", "transformer"))]
)
def test_mup_is_flat_and_the_standard_scheme_is_not(name, optimizer):
    flat, standard = check(name, "mup", optimizer), check(name, "standard", optimizer)
    assert flat.flat, str(flat)
    assert not standard.flat, str(standard)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "scheme", "optimizer"),
    [("mlp", "spectral", o) for o in OPTIMIZERS] + [("tied", "mup", o) for o in ("sgd", "adam")],
)
def test_other_feature_learning_setups_are_flat(name, scheme, optimizer):
    result = check(name, scheme, optimizer)
    assert result.flat, str(result)


@pytest.mark.parametrize(("scheme", "exponent"), [("standard", -1.5), ("ntk", -0.5), ("mup", 0)])
def test_the_first_layer_moves_with_the_exponent_of_the_theory(scheme, exponent):
    result = check("mlp", scheme, "sgd")
    assert result.change_slopes["1"].value == pytest.approx(exponent, abs=0.15)
    assert ("1" in result.offenders) == (scheme != "mup")


def test_sizes_and_changes_are_those_of_a_hand_computation():
    def build(width):
        layer = nn.Linear(1, width, bias=False)
        nn.init.constant_(layer.weight, width)
        return nn.Sequential(nn.Dropout(0.0), layer, nn.ReLU(inplace=True))

    state = torch.get_rng_state()
    result = coordinate_check(
        build,
        [[-2.0], [2.0]],
        [0, 0],
        optimizer=OPTIMIZERS["sgd"],
        widths=(4, 2),
        steps=2,
        loss=lambda output, y: output.mean(),  # its gradient is 1 / width for each weight
    )
    np.testing.assert_allclose(result.sizes["1"], [4, 8], rtol=1e-4)
    np.testing.assert_allclose(result.changes["1"], [0.2, 0.1], rtol=1e-4)
    assert result.size_slopes["1"].value == pytest.approx(1)
    assert result.change_slopes["1"].value == pytest.approx(-1, abs=1e-4)
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_allclose(result.plot().axes[1].lines[0].get_ydata(), result.changes["1"])


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, partial(torch.autocast, "cpu")]
)
def test_the_callers_mode_and_the_form_of_the_output_change_nothing(mode):
    def named(width):
        model = mlp(8, 4, width=width)
        model.register_forward_hook(lambda layer, inputs, output: {"logits": output})
        return model

    options = {"optimizer": OPTIMIZERS["sgd"], "widths": (4, 8), "repeats": 1}
    plain = coordinate_check(MODELS["mlp"][0], ROWS, LABELS, **options)
    with mode():
        assert coordinate_check(named, ROWS, LABELS, **options).change_slopes == plain.change_slopes


@pytest.mark.parametrize(("optimizer", "size"), [("sgd", 1e20), ("agd", 3e38)])
def test_a_model_that_diverges_is_not_flat(optimizer, size):
    result = coordinate_check(
        MODELS["mlp"][0],
        ROWS,
        size * ROWS[:, :4],
        optimizer=OPTIMIZERS[optimizer],
        widths=(4, 8),
    )
    assert str(result).endswith("Not flat.")
    assert result.change_slopes["7"].warning == "The model diverged."
    assert result.plot().axes


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"build": nn.Linear(8, 4)}, "function from a width"),
        ({"build": lambda width: None}, "nn.Module"),
        ({"build": lambda width: mlp(8, 4, depth=width)}, "same layers"),
        ({"build": lambda width: mlp(5, 4)}, "cannot be trained"),
        ({"build": lambda width: mlp(8, 4)}, "must use its argument"),
        ({"build": lambda: mlp(8, 4)}, "at width 2 failed: TypeError"),
        ({"optimizer": lambda model: None}, "must return an optimiser"),
        ({"loss": "mse"}, "loss must be a function"),
        ({"y": np.stack([LABELS] * 3, 1)}, "cannot be trained"),
        ({"optimizer": torch.optim.SGD}, "lambda model: SGD"),
        ({"optimizer": "adam"}, "function of the model"),
        ({"optimizer": lambda model: torch.optim.SGD(model.parameters(), 0)}, "No layer"),
        ({"widths": (8, 8)}, "two different widths"),
        ({"y": LABELS[:3]}, "same rows"),
    ],
)
def test_bad_input_is_named(changes, cause):
    usual = {"build": MODELS["mlp"][0], "x": ROWS, "y": LABELS, "optimizer": AGD, "widths": (2, 4)}
    with pytest.raises(InputError, match=cause):
        coordinate_check(**usual | changes)


def test_complex_parameters_are_refused_by_name():
    def build(width):
        return nn.Linear(8, width, dtype=torch.cfloat)

    with pytest.raises(InputError, match="weight is complex"):
        coordinate_check(build, ROWS, LABELS, optimizer=OPTIMIZERS["sgd"])
