"""Fig. 6.3b: a narrow last layer fits MNIST only if the features are learned."""

from functools import partial

from occamlab_experiments.data.images import for_features
from occamlab_experiments.harness import Lab, Outcome, denial
from occamlab_experiments.setups.features.networks import cnn
from occamlab_experiments.setups.features.recipe import FeatureRecipe
from occamlab_experiments.setups.features.spectra import fits, generalises_better
from occamlab_experiments.setups.features.widths import twins, twins_panel


def run(lab: Lab) -> Outcome:
    data = for_features(lab, "mnist")
    widths = lab.choose(quick=(20, 100, 300, 1000), full=(10, 20, 50, 100, 300, 1000, 3000))
    rows = lab.choose(quick=500, full=None)
    trial = FeatureRecipe(name="CNN", network=partial(cnn, width=32), quick_steps=400, rows=rows)
    trained, frozen = pair = twins(lab, data, trial, widths)
    narrow, wide = widths.index(20), widths.index(1000)
    claims = [
        fits("With learned features, a last layer of 20 fits the training set.", trained[narrow]),
        denial(fits("With frozen features it does not.", frozen[narrow])),
        fits("With 1,000 frozen features it does.", frozen[wide]),
        generalises_better(
            "Learned features test better even then.", data, (trained[wide], frozen[wide])
        ),
    ]
    return Outcome(claims, [[twins_panel(f"A five-layer CNN on {data.name}", widths, pair)]])
