"""Fig. 6.9: greedy layerwise training aligns early blocks, and ends with worse features."""

from dataclasses import replace

from occamlab_experiments.claims import judge
from occamlab_experiments.feature_data import task
from occamlab_experiments.feature_figures import generalises_better, layer_pairs, minimum
from occamlab_experiments.feature_networks import RESNET_BLOCKS, standard_resnet
from occamlab_experiments.feature_runs import Trial, study
from occamlab_experiments.lab import Lab, Outcome


def run(lab: Lab) -> Outcome:
    data, layers = task(lab, "cifar-10"), RESNET_BLOCKS[:3]
    rows, c = lab.choose(quick=4000, full=None), data.outputs
    trial = Trial(
        name="End to end", network=standard_resnet(lab), quick_steps=400, rows=rows, layers=layers
    )
    whole, greedy = study(lab, data, [trial, replace(trial, name="Greedy", method="layerwise")])
    claims = [
        judge(
            "Greedy training aligns blocks 2 and 3 more.",
            "its gain in the quality of the first C features",
            [greedy.quality(c, name) - whole.quality(c, name) for name in layers[1:]],
            above=0,
        ),
        judge(
            "It concentrates the eigenvalues of block 3.",
            "their effective dimension, over that of backpropagation",
            greedy.dimension(layers[-1]) / whole.dimension(layers[-1]),
            below=1,
        ),
        judge(
            "Its last features are worse.",
            "its gain in the quality of the first C",
            greedy.quality(c) - whole.quality(c),
            below=0,
        ),
        generalises_better("Backpropagation tests better.", data, (whole, greedy)),
        minimum("Both end in the minimum regime.", whole, greedy),
    ]
    return Outcome(claims, [layer_pairs(whole, greedy, layers, f"{data.name}; dashed: greedy")])
