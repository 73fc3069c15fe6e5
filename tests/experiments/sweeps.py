"""One small sweep of each kind that shares its runs out to workers."""

from dataclasses import replace

import numpy as np
from torch import nn

from occamlab_experiments.data.images import Images, Rows
from occamlab_experiments.setups.bounds import Bench, BoundCase
from occamlab_experiments.setups.dfcn import learning
from occamlab_experiments.setups.features.recipe import FeatureRecipe, study
from occamlab_experiments.setups.optimizers.recipe import OptimizerRecipe
from occamlab_experiments.training.trainer import Trainer

ROWS = Rows(np.random.default_rng(0).normal(size=(40, 1, 4, 4)).astype("f4"), np.arange(40) % 2)
NOISE = Images("noise", ROWS, ROWS, outputs=2)


def optimizers(lab):
    recipes = [OptimizerRecipe("FCN", 2, 4, 2, optimizer="SGD", rate=rate) for rate in (0.1, 1)]
    return [each.final("test_loss") for each in Trainer(lab, NOISE).repeat(recipes)]


def bounds(lab):
    cases = [BoundCase("mlp:depth=1,width=8", m) for m in (20, 30)]
    return Bench(lab, repeats=2).sweep("Rows", cases).bound


def features(lab):
    def network(*_):
        return nn.Sequential(nn.Flatten(), nn.Linear(16, 30), nn.Linear(30, 2))

    plain = FeatureRecipe(name="Plain", network=network, quick_steps=3, lr=1e-3)
    found = study(lab, NOISE, [plain, replace(plain, name="Lazy", alpha=2.0)])
    return [each.kappa() for each in found]


def chains(lab):
    return learning.SharedTargets(lab, 2).grid(learning.ORACLE, learning.PARITIES[:2], [16]).test


SWEEPS = [optimizers, bounds, features, chains]
