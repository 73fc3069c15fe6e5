"""`occamlab posterior`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from occamlab.cli import flags, shared
from occamlab.report.result_files import POSTERIOR

Rows = Annotated[
    int | None, typer.Option("--m", metavar="N", help="Training rows. Default: up to 200.")
]
TestSize = Annotated[
    int | None,
    typer.Option(metavar="N", help="Test rows, whose labelling is a function. Default: up to 100."),
]
Runs = Annotated[int, typer.Option(metavar="N", help="Networks to train.")]
Optimizer = Annotated[str, typer.Option(metavar="NAME", help="adam, sgd, advsgd, agd or sgld.")]
Rate = Annotated[float, typer.Option(metavar="RATE", help="The learning rate.")]
BatchSize = Annotated[int, typer.Option(metavar="N", help="Rows in a step.")]
Loss = Annotated[str, typer.Option(metavar="NAME", help="mse, as both limits assume, or bce.")]
Stop = Annotated[
    str,
    typer.Option(
        metavar="RULE", help="fit (the first step without a training error), converged or steps."
    ),
]
MaxSteps = Annotated[int, typer.Option(metavar="N", help="The most steps in a run.")]


def posterior(
    data: flags.Data = "digits",
    model: flags.Model = None,
    sigma_w: flags.SigmaW = None,
    sigma_b: flags.SigmaB = None,
    target: flags.Target = None,
    text: flags.Text = None,
    max_tokens: flags.MaxTokens = None,
    test: flags.Test = None,
    m: Rows = None,
    test_size: TestSize = None,
    runs: Runs = 500,
    optimizer: Optimizer = "adam",
    lr: Rate = 1e-3,
    batch_size: BatchSize = 32,
    loss: Loss = "mse",
    stop: Stop = "fit",
    max_steps: MaxSteps = 4000,
    seed: flags.Seed = 0,
    scheduler: flags.Scheduler = None,
    device: flags.Device = None,
    out: flags.Out = Path("occamlab-posterior"),
    json: flags.Json = False,
) -> None:
    """Compare what training finds with the NNGP posterior and the NTK."""
    recipe: dict[str, Any] = {"optimizer": optimizer, "lr": lr, "batch_size": batch_size}
    recipe |= {"loss": loss, "stop": stop, "max_steps": max_steps}
    sizes: dict[str, Any] = {"test": test, "m": m, "test_size": test_size, "runs": runs}
    network = {"model": model, "sigma_w": sigma_w, "sigma_b": sigma_b}
    reading = {"target": target, "text": text, "max_tokens": max_tokens}
    command = shared.command_line(
        "posterior", data, **network, **reading, **sizes, **recipe, seed=seed, device=device
    )
    from occamlab.counts.running.cluster import connect

    with shared.working_for(out, POSTERIOR), connect(scheduler) as executor:
        dataset = shared.dataset(data, target, text, max_tokens)  # before torch, which is slow
        from occamlab.workflows.posterior.comparing import compare_posteriors
        from occamlab.workflows.posterior.limits import Training

        report = compare_posteriors(
            model,
            dataset,
            init=shared.initialization(sigma_w, sigma_b),
            training=Training(**recipe),
            seed=seed,
            command=command,
            executor=executor,
            device=device,
            **sizes,
        )
    shared.show(report, out, json)
