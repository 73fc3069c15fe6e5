"""Fig. F.4: Zipf's law for more data sets, widths, biases and architectures."""

import numpy as np

from occamlab.models import Gaussian, for_data
from occamlab.models.reading.adapting import adapt
from occamlab_experiments import datasets, prior_runs
from occamlab_experiments.claims import judge
from occamlab_experiments.lab import Lab, Outcome
from occamlab_experiments.lines import in_rows
from occamlab_experiments.prior_runs import CHEAP, COSTLY, MIDDLING, Prior, Repeats

WIDTHS = (16, 64, 256)
BIASES = (0.0, 0.3, 1.0)
MANY_CLASS_INPUTS = 30
LSTM = "lstm:width=256,hidden=512"


def run(lab: Lab) -> Outcome:
    mnist, fashion = datasets.mnist_or_digits(lab), datasets.mnist_or_digits(lab, "fashion-mnist")
    cifar, pictures = prior_runs.cifar_10(lab)
    m = max(prior_runs.SIZES)

    def fcn(label: str, width: int = 128, init: Gaussian | None = None) -> tuple[str, Repeats]:
        bodies = CHEAP if width <= 128 else MIDDLING
        return label, Prior(f"FCN, {label}", f"mlp:width={width}", fashion.x, bodies, init).curves(
            lab, m
        )

    biases = dict(fcn(f"σ_b = {bias:g}", init=Gaussian(2**0.5, bias)) for bias in BIASES)
    found = {
        **_counted(lab, Prior(f"FCN on {mnist.name}", "mlp", mnist.x)),
        **_counted(lab, Prior(f"FCN on {cifar}, 2 classes", "mlp", pictures)),
        **_counted(
            lab, Prior(f"FCN on {cifar}, 5 classes", "mlp", pictures, outputs=5), MANY_CLASS_INPUTS
        ),
        f"FCN on {fashion.name} by width": dict(fcn(f"width {each}", each) for each in WIDTHS),
        f"FCN on {fashion.name} by bias": biases,
        **_counted(lab, Prior("FCN in 8 dimensions", "mlp", datasets.gaussian(lab, 8)), m),
    }
    for prior in _text_models(lab):
        found |= _counted(lab, prior)
    claims = [claim for item in found.items() for claim in prior_runs.zipf_claims(*item)]
    top = [[curve.probabilities[0] for curve in repeats] for repeats in biases.values()]
    claims.append(
        judge(
            "The biases strongly affect the commonest functions.",
            "probability of the commonest at the largest σ_b over that at the smallest",
            np.divide(top[-1], top[0]),
            above=2,
        )
    )
    panels = [prior_runs.rank_panel(*item) for item in found.items()]
    return Outcome(claims, in_rows(panels, 2))


def _counted(lab: Lab, prior: Prior, *sizes: int) -> dict[str, dict[str, Repeats]]:
    return {prior.name: prior.by_size(lab, sizes or prior_runs.SIZES)}


def _text_models(lab: Lab) -> list[Prior]:
    name, data = datasets.imdb(lab)
    lstm = Prior(f"LSTM on {name}", for_data(LSTM, data), data.x, COSTLY)
    if lab.scale == "quick":
        lab.note("The built-in transformer stands in for RoBERTa with all weights drawn.")
        model = for_data("transformer", data)
        return [Prior(f"Transformer on {name}", model, data.x, 2 * COSTLY), lstm]
    model, x, _ = adapt(f"pretrained:name={datasets.ROBERTA},redraw=all", data.texts)
    return [Prior(f"RoBERTa, all drawn, on {name}", model, x), lstm]
