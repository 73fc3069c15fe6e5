"""Fig. 6.11: muP does not bring gradients to the early blocks of a VGG-16 without BatchNorm."""

from torch import nn

from occamlab.models import parameterize
from occamlab_experiments.data.images import for_features
from occamlab_experiments.harness import Lab, Outcome, judge
from occamlab_experiments.setups.features.gradients import gradient_row, log_gradient, vgg_recipe
from occamlab_experiments.setups.features.networks import standard_vgg
from occamlab_experiments.setups.features.recipe import study
from occamlab_experiments.training.layers import Shape


def run(lab: Lab) -> Outcome:
    data, plain = (
        for_features(lab, "cifar-100", quick="cifar-10"),
        standard_vgg(lab, batch_norm=False),
    )

    def mup(shape: Shape, outputs: int) -> nn.Sequential:
        return parameterize(plain(shape, outputs), "mup", optimizer="sgd", sigma_w=2**0.5)

    results = study(lab, data, [vgg_recipe(lab, "Standard", plain), vgg_recipe(lab, "muP", mup)])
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
