"""Fig. 5.1: Zipf's law in the priors of the architectures of Table F.1."""

import warnings

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from occamlab import gp, zipf
from occamlab.data import Dataset
from occamlab.experiments import prior_inputs, prior_runs
from occamlab.experiments.bound_runs import mnist_or_digits
from occamlab.experiments.claims import Claim
from occamlab.experiments.lab import Lab, Outcome
from occamlab.experiments.posterior_runs import images, judge_estimate
from occamlab.experiments.prior_runs import COSTLY, MIDDLING, RESNET, Prior, Repeats
from occamlab.experiments.zipf_runs import ZIPFIAN
from occamlab.models import Gaussian, for_data
from occamlab.models.adapting import adapt
from occamlab.report.experiments import Panel
from occamlab.training.ensembles.effective import effective_prior
from occamlab.workflows.limits import other_seed

QUICK_RUNS, QUICK_SGD_INPUTS = 6000, 8
_WORDS_A_TOKEN = 0.7


def run(lab: Lab) -> Outcome:
    fashion, graph = prior_inputs.fashion_mnist(lab), prior_inputs.citeseer(lab)
    cifar, pictures = prior_inputs.cifar_10(lab)
    priors = [
        Prior(f"FCN on {fashion.name}", "mlp", fashion.x),
        Prior(f"CNN on {cifar}", "cnn", pictures, MIDDLING),
        _transformer(lab),
        Prior(f"GCN on {graph.name}", for_data("gcn:depth=2", graph), graph.x, MIDDLING),
        Prior("FCN on Gaussian inputs", "mlp", prior_inputs.gaussian(lab, 256)),
        Prior(f"ResNet-18 on {cifar}", RESNET, pictures, COSTLY),
    ]
    found = {prior.name: prior.count_sizes(lab) for prior in priors}
    found[f"RBF kernel on {fashion.name}"] = _radial(lab, fashion)
    claims, panels = [], []
    for name, curves in found.items():
        claims += [*prior_runs.zipf_claims(name, curves), *prior_runs.line_claims(name, curves)]
        panels.append(prior_runs.rank_panel(name, curves))
    claim, panel = _trained(lab)
    return Outcome([*claims, claim], prior_runs.in_rows([*panels, panel], 2))


def _transformer(lab: Lab) -> Prior:
    name, data = prior_inputs.imdb(lab)
    if not prior_inputs.has_roberta(lab):
        lab.notes.append(
            f"{prior_inputs.ROBERTA} is not in Hugging Face's cache, so the built-in transformer "
            "stands in, with all its weights drawn."
        )
        return Prior(f"Transformer on {name}", for_data("transformer", data), data.x, COSTLY)
    assert data.texts is not None
    texts = np.concatenate(prior_runs.chosen_inputs(lab, data.texts, max(prior_runs.SIZES)))
    words = lab.choose(quick=round(_WORDS_A_TOKEN * prior_inputs.QUICK_TOKENS), full=None)
    if words:
        lab.notes.append(f"RoBERTa reads the first {words} words of each text.")
    openings = [" ".join(text.split()[:words]) for text in texts]
    head, features, _ = adapt(f"pretrained:name={prior_inputs.ROBERTA}", openings)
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
    x, _ = images(lab, mnist_or_digits(lab), lab.choose(quick=QUICK_SGD_INPUTS, full=20))
    curves: dict[str, Repeats] = {}
    for rate in rates:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # it becomes a note
            made = effective_prior(
                f"mlp:depth=1,width={lab.choose(quick=32, full=1024)},bias=false",
                x,
                lab.choose(quick=QUICK_RUNS, full=10**6),
                init=Gaussian([2**0.5, 1.0]),
                optimizer="sgd",
                lr=rate,
                batch_size=32,
                max_steps=lab.choose(quick=2000, full=10**6),
                seed=other_seed(lab.seed, len(lab.runs)),
                device=lab.device,
                executor=lab.executor,
            )
        if made.warning:
            lab.notes.append(f"SGD at {rate:g}: {made.warning}.")
        curves[f"Rate {rate:g}"] = [prior_runs.record(lab, f"SGD at {rate:g}", made.counts)]
    # A fit that ends on the 2m functions one label from a constant says nothing of the law.
    fit = zipf.fit(made.counts)
    alpha = fit.alpha if fit.ranks and fit.ranks[1] >= 4 * len(x) else None
    statement = f"SGD at a rate of {rates[-1]:g}, m = {len(x)}: the effective prior is Zipfian."
    panel = prior_runs.rank_panel(f"Effective prior of SGD, m = {len(x)}", curves)
    return judge_estimate(statement, "exponent", alpha, **ZIPFIAN), panel
