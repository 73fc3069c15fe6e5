"""Fig. 6.8: BatchNorm brings larger gradients to the middle of a VGG-16."""

from occamlab_experiments.claims import judge
from occamlab_experiments.feature_data import task
from occamlab_experiments.feature_figures import generalises_better
from occamlab_experiments.feature_gradients import gradient_row, log_gradient, vgg_trial
from occamlab_experiments.feature_networks import VGG_BLOCKS, standard_vgg
from occamlab_experiments.feature_runs import study
from occamlab_experiments.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    data = task(lab, "cifar-100", quick="cifar-10")
    trials = [
        vgg_trial(lab, "BatchNorm", standard_vgg(lab)),
        vgg_trial(lab, "No BatchNorm", standard_vgg(lab, batch_norm=False)),
    ]
    normed, plain = study(lab, data, trials, analyse=False)
    claims = [
        judge(
            "With BatchNorm, larger gradients reach blocks 2 to 4.",
            "log10 of the ratio of the norms, averaged over training",
            [log_gradient(normed, name) - log_gradient(plain, name) for name in VGG_BLOCKS[1:4]],
            above=0,
        ),
        generalises_better("The test error is lower.", data, (normed, plain)),
    ]
    return Outcome(claims, [gradient_row(normed, plain)])
