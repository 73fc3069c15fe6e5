"""Fig. 6.11: muP does not bring gradients to the early blocks of a VGG-16 without BatchNorm."""

from torch import nn

from occamlab.models.scaling.parameterization import parameterize
from occamlab_experiments.claims import judge
from occamlab_experiments.feature_data import task
from occamlab_experiments.feature_gradients import gradient_row, log_gradient, vgg_trial
from occamlab_experiments.feature_networks import standard_vgg
from occamlab_experiments.feature_runs import study
from occamlab_experiments.lab import Lab, Outcome
from occamlab_experiments.networks import Shape


def run(lab: Lab) -> Outcome:
    data, plain = task(lab, "cifar-100", quick="cifar-10"), standard_vgg(lab, batch_norm=False)

    def mup(shape: Shape, outputs: int) -> nn.Sequential:
        return parameterize(plain(shape, outputs), "mup", optimizer="sgd", sigma_w=2**0.5)

    results = study(lab, data, [vgg_trial(lab, "Standard", plain), vgg_trial(lab, "muP", mup)])
    claims = []
    for trial in results:
        claims += [
            judge(
                f"{trial.name}: the first block's gradient is under a tenth of the head's.",
                "log10 of the ratio of the norms, averaged over training",
                log_gradient(trial, "block1") - log_gradient(trial, "head"),
                below=-1,
            ),
            judge(
                f"{trial.name}: the last layer is better aligned than block 2.",
                "the difference in the quality of their first C features",
                trial.quality(data.outputs) - trial.quality(data.outputs, "block2"),
                above=0,
            ),
        ]
    return Outcome(claims, [gradient_row(*results)])
