"""Fig. H.1: the best initial step size d0 of Prodigy, on two-layer FCNs of several widths."""

from occamlab_experiments.data.images import cifar
from occamlab_experiments.harness import Lab, Outcome, denial
from occamlab_experiments.setups.optimizers.recipe import OptimizerRecipe
from occamlab_experiments.setups.optimizers.width_sweeps import WidthSweep
from occamlab_experiments.training.trainer import Trainer


def run(lab: Lab) -> Outcome:
    trainer = Trainer(lab, cifar(lab, "cifar-10"))
    widths = lab.choose(quick=(32, 128, 512), full=(64, 256, 1024, 4096), tiny=(2, 4))
    powers = lab.choose(quick=range(-6, 0), full=range(-9, 0), tiny=range(-3, 0))
    recipe = OptimizerRecipe("FCN", 2, widths[0], lab.choose(quick=4, full=20), optimizer="Prodigy")
    sweep = WidthSweep.run(trainer, recipe, widths, [10.0**power for power in powers])
    claim = denial(sweep.claim("Prodigy's best d0 depends on the width."))
    return Outcome([claim], [[sweep.panel(f"FCN-2, {trainer.images.name}", "Prodigy's d0")]])
