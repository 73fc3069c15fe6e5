"""Fig. 5.1: Zipf's law in the priors of the architectures of Table F.1."""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from occamlab.data import Dataset
from occamlab.models import for_data
from occamlab_experiments.data import sources
from occamlab_experiments.harness import (
    Claim,
    Lab,
    Outcome,
    Panel,
    in_rows,
    judge_estimate,
    other_seed,
)
from occamlab_experiments.setups.posteriors import images
from occamlab_experiments.setups.zipf import architectures, effective
from occamlab_experiments.setups.zipf.architectures import COSTLY, MIDDLING, Architecture, Curves
from occamlab_experiments.setups.zipf.ranks import ZIPFIAN, process_counts

_WORDS_A_TOKEN = 0.7


def run(lab: Lab) -> Outcome:
    fashion, graph = sources.mnist_or_digits(lab, "fashion-mnist"), sources.citeseer(lab)
    cifar, pictures = architectures.cifar_10(lab)
    priors = [
        Architecture(f"FCN on {fashion.name}", "mlp", fashion.x),
        Architecture(f"CNN on {cifar}", "cnn", pictures, MIDDLING),
        _transformer(lab),
        Architecture(f"GCN on {graph.name}", for_data("gcn:depth=2", graph), graph.x, MIDDLING),
        Architecture("FCN on Gaussian inputs", "mlp", sources.gaussian(lab, 256)),
        Architecture(f"ResNet-18 on {cifar}", architectures.resnet(lab), pictures, MIDDLING),
    ]
    found = {prior.name: prior.by_size(lab) for prior in priors}
    found[f"RBF kernel on {fashion.name}"] = _radial(lab, fashion)
    claims, panels = [], []
    for name, curves in found.items():
        claims += architectures.zipf_claims(name, curves)
        panels.append(architectures.rank_panel(name, curves))
    claim, panel = _trained(lab)
    return Outcome([*claims, claim], in_rows([*panels, panel], 2))


def _transformer(lab: Lab) -> Architecture:
    name, data = sources.imdb(lab)
    if not sources.has_roberta(lab):
        lab.stand_in(
            "RoBERTa",
            f"{sources.ROBERTA} is not in Hugging Face's cache, so the built-in transformer "
            "stands in, with all its weights drawn.",
        )
        return Architecture(f"Transformer on {name}", for_data("transformer", data), data.x, COSTLY)
    assert data.texts is not None
    words = lab.choose(quick=round(_WORDS_A_TOKEN * sources.QUICK_TOKENS), full=None)
    if words:
        lab.note(f"RoBERTa reads the first {words} words of each text.")
    openings = np.array([" ".join(text.split()[:words]) for text in data.texts], object)
    return Architecture(f"RoBERTa's head on {name}", f"pretrained:name={sources.ROBERTA}", openings)


def _radial(lab: Lab, data: Dataset) -> dict[str, Curves]:
    """exp(-|x - x'|² / d) for inputs of dimension d, as scikit-learn's `rbf_kernel` has it."""
    curves: dict[str, Curves] = {}
    for m in architectures.input_counts(lab):
        repeats, samples = [], architectures.sample_count(lab, m)
        for repeat, x in enumerate(architectures.chosen_inputs(lab, data.x, m)):
            kernel = rbf_kernel(x.reshape(m, -1).astype(float))
            counts = process_counts(lab, kernel, samples, other_seed(lab.seed, repeat))
            repeats.append(architectures.record(lab, "RBF kernel", counts))
        curves[f"m = {m}"] = repeats
    return curves


def _trained(lab: Lab) -> tuple[Claim, Panel]:
    """The effective prior of SGD. Low rates take too many steps for the quick scale."""
    rates = lab.choose(quick=(0.1, 0.03), full=(1e-3, 1e-5))
    x, _ = images(lab, sources.mnist_or_digits(lab), lab.choose(quick=8, full=20))
    runs = lab.choose(quick=6000, full=10**6, tiny=50)
    made = [effective.count(lab, x, runs, "sgd", rate) for rate in rates]
    curves = {
        f"Rate {rate:g}": [architectures.CountedCurve.of(counts)]
        for rate, counts in zip(rates, made, strict=True)
    }
    alpha = effective.exponent(made[-1])
    statement = f"SGD at a rate of {rates[-1]:g}, m = {len(x)}: the effective prior is Zipfian."
    panel = architectures.rank_panel(f"Effective prior of SGD, m = {len(x)}", curves)
    return judge_estimate(statement, "exponent", alpha, **ZIPFIAN), panel
