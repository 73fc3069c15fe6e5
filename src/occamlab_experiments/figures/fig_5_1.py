"""Fig. 5.1: Zipf's law in the priors of the architectures of Table F.1."""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from occamlab import gp
from occamlab.data import Dataset
from occamlab.models import for_data
from occamlab.models.reading.adapting import adapt
from occamlab.workflows.posterior.limits import other_seed
from occamlab_experiments import datasets, effective_runs, prior_runs
from occamlab_experiments.claims import Claim, judge_estimate
from occamlab_experiments.lab import Lab, Outcome
from occamlab_experiments.lines import in_rows
from occamlab_experiments.panels import Panel
from occamlab_experiments.posterior_runs import images
from occamlab_experiments.prior_runs import COSTLY, MIDDLING, Prior, Repeats
from occamlab_experiments.zipf_runs import ZIPFIAN

QUICK_RUNS, QUICK_SGD_INPUTS = 6000, 8
_WORDS_A_TOKEN = 0.7


def run(lab: Lab) -> Outcome:
    fashion, graph = datasets.mnist_or_digits(lab, "fashion-mnist"), datasets.citeseer(lab)
    cifar, pictures = prior_runs.cifar_10(lab)
    priors = [
        Prior(f"FCN on {fashion.name}", "mlp", fashion.x),
        Prior(f"CNN on {cifar}", "cnn", pictures, MIDDLING),
        _transformer(lab),
        Prior(f"GCN on {graph.name}", for_data("gcn:depth=2", graph), graph.x, MIDDLING),
        Prior("FCN on Gaussian inputs", "mlp", datasets.gaussian(lab, 256)),
        Prior(f"ResNet-18 on {cifar}", prior_runs.resnet(lab), pictures, MIDDLING),
    ]
    found = {prior.name: prior.by_size(lab) for prior in priors}
    found[f"RBF kernel on {fashion.name}"] = _radial(lab, fashion)
    claims, panels = [], []
    for name, curves in found.items():
        claims += prior_runs.zipf_claims(name, curves)
        panels.append(prior_runs.rank_panel(name, curves))
    claim, panel = _trained(lab)
    return Outcome([*claims, claim], in_rows([*panels, panel], 2))


def _transformer(lab: Lab) -> Prior:
    name, data = datasets.imdb(lab)
    if not datasets.has_roberta(lab):
        lab.stand_in(
            "RoBERTa",
            f"{datasets.ROBERTA} is not in Hugging Face's cache, so the built-in transformer "
            "stands in, with all its weights drawn.",
        )
        return Prior(f"Transformer on {name}", for_data("transformer", data), data.x, COSTLY)
    assert data.texts is not None
    texts = np.concatenate(prior_runs.chosen_inputs(lab, data.texts, max(prior_runs.SIZES)))
    words = lab.choose(quick=round(_WORDS_A_TOKEN * datasets.QUICK_TOKENS), full=None)
    if words:
        lab.note(f"RoBERTa reads the first {words} words of each text.")
    openings = [" ".join(text.split()[:words]) for text in texts]
    head, features, _ = adapt(f"pretrained:name={datasets.ROBERTA}", openings)
    return Prior(f"RoBERTa's head on {name}", head, features)


def _radial(lab: Lab, data: Dataset) -> dict[str, Repeats]:
    """exp(-|x - x'|² / d) for inputs of dimension d, as scikit-learn's `rbf_kernel` has it."""
    curves: dict[str, Repeats] = {}
    for m in prior_runs.SIZES:
        repeats, samples = [], prior_runs.sample_count(lab, m)
        for repeat, x in enumerate(prior_runs.chosen_inputs(lab, data.x, m)):
            process = gp.prior(rbf_kernel(x.reshape(m, -1).astype(float)))
            counts = process.count(
                samples, seed=other_seed(lab.seed, repeat), executor=lab.executor
            )
            repeats.append(prior_runs.record(lab, "RBF kernel", counts))
        curves[f"m = {m}"] = repeats
    return curves


def _trained(lab: Lab) -> tuple[Claim, Panel]:
    """The effective prior of SGD. Low rates take too many steps for the quick scale."""
    rates = lab.choose(quick=(0.1, 0.03), full=(1e-3, 1e-5))
    x, _ = images(lab, datasets.mnist_or_digits(lab), lab.choose(quick=QUICK_SGD_INPUTS, full=20))
    runs = lab.choose(quick=QUICK_RUNS, full=10**6)
    made = [effective_runs.count(lab, x, runs, "sgd", rate) for rate in rates]
    curves = {
        f"Rate {rate:g}": [prior_runs.Curve.of(counts)]
        for rate, counts in zip(rates, made, strict=True)
    }
    alpha = effective_runs.exponent(made[-1])
    statement = f"SGD at a rate of {rates[-1]:g}, m = {len(x)}: the effective prior is Zipfian."
    panel = prior_runs.rank_panel(f"Effective prior of SGD, m = {len(x)}", curves)
    return judge_estimate(statement, "exponent", alpha, **ZIPFIAN), panel
