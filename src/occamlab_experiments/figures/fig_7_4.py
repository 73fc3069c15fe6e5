"""Fig. 7.4: AGD against tuned Adam on three architectures, and against SGD on ImageNet."""

from dataclasses import replace

from occamlab_experiments import imagenet_runs
from occamlab_experiments.claims import too_large
from occamlab_experiments.images import cifar
from occamlab_experiments.lab import Lab, Outcome
from occamlab_experiments.panels import Panel
from occamlab_experiments.recipes import Recipe
from occamlab_experiments.trials import COMPARABLE, RATES, Trainer, Trial, leads, reaches

PUBLISHED = (52.7, 91.2, 67.4)


def run(lab: Lab) -> Outcome:
    ten, hundred = (Trainer(lab, cifar(lab, name)) for name in ("cifar-10", "cifar-100"))
    recipes = lab.choose(
        quick=[
            Recipe("FCN", 16, 64, 6),
            Recipe("ResNet", 10, 8, 2, records=2),
            Recipe("VGG", 11, 8, 2, records=2),
        ],
        full=[
            Recipe("FCN", 16, 512, 200),
            Recipe("ResNet", 18, 64, 200),
            Recipe("VGG", 16, 64, 200),
        ],
    )
    rates = lab.choose(quick=RATES[1:4], full=RATES)
    pairs = [
        (trainer.trial(recipe), trainer.tuned(replace(recipe, optimizer="Adam"), rates))
        for trainer, recipe in zip((ten, ten, hundred), recipes, strict=True)
    ]
    claims = [
        leads(f"On the {recipe.network}, AGD is close to tuned Adam.", [pair], by=-COMPARABLE)
        for recipe, pair in zip(recipes, pairs, strict=True)
    ]
    statement = "AGD reaches {}%, {}% and {}% on the three.".format(*PUBLISHED)
    claims.append(reaches(statement, [agd for agd, _ in pairs], PUBLISHED))

    large = imagenet_runs.agd_and_sgd(lab)
    claims.append(reaches(imagenet_runs.ACCURACY, large[:1], [imagenet_runs.PUBLISHED]))
    statement = "There it tests better than SGD at a fixed rate of 0.1."
    if large:
        pairs.append((large[0], large[1]))
        claims.append(leads(statement, pairs[-1:]))
    else:
        claims.append(too_large(statement, "an image folder"))
    return Outcome(claims, list(zip(*(_column(*pair) for pair in pairs), strict=True)))


def _column(agd: Trial, baseline: Trial) -> list[Panel]:
    title = f"{agd.recipe.title}\n{agd.images.name}"
    name = f"{baseline.recipe.optimizer}, {baseline.recipe.rate:g}"
    losses = [agd.line("train_loss", "AGD"), baseline.line("train_loss", name, color=1)]
    accuracies = [*agd.pair("accuracy", "AGD", 0), *baseline.pair("accuracy", name, 1)]
    return [
        Panel(title, "Epoch", "Automatic rate", [agd.line("automatic_rate", band=True)]),
        Panel("", "Epoch", "Training loss", losses),
        Panel("", "Epoch", "Accuracy (%); test dotted", accuracies),
    ]
