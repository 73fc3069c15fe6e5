"""`occamlab features`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from occamlab.cli import flags, shared
from occamlab.report.result_files import FEATURES

Data = Annotated[
    str,
    typer.Argument(
        metavar="[DATA]",
        help="With --checkpoint, what audit takes, or a folder of images with train/ and val/. "
        "Without, an npz file or a folder of npy files with train_features, test_features, "
        "test_labels and test_outputs.",
    ),
]
Layer = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Default: the input of the last linear layer."),
]
Pool = Annotated[
    str | None, typer.Option(metavar="NAME", help="For pixels or tokens: flatten, mean or first.")
]
Rows = Annotated[
    int | None, typer.Option(metavar="N", help="At most this many training and test rows.")
]


def features(
    data: Data = "digits",
    checkpoint: flags.Checkpoint = None,
    model: flags.Model = None,
    layer: Layer = None,
    pool: Pool = None,
    target: flags.Target = None,
    text: flags.Text = None,
    max_tokens: flags.MaxTokens = None,
    test: flags.Test = None,
    mean: flags.Mean = None,
    std: flags.Std = None,
    image_size: flags.ImageSize = None,
    rows: Rows = None,
    seed: flags.Seed = 0,
    device: flags.Device = None,
    out: flags.Out = Path("occamlab-features"),
    json: flags.Json = False,
) -> None:
    """Show what a checkpoint learned, or analyse features saved from any framework."""
    options: dict[str, Any] = {
        "model": model,
        "layer": layer,
        "pool": pool,
        "target": target,
        "text": text,
        "max_tokens": max_tokens,
        "test": test,
        "mean": mean,
        "std": std,
        "image_size": image_size,
        "rows": rows,
        "device": device,
    }
    command = shared.command_line("features", data, checkpoint=checkpoint, **options, seed=seed)
    with shared.working_for(out, FEATURES):
        if checkpoint is None:
            shared.require_checkpoint(**options)
            from occamlab.workflows.feature_reports import arrays_report

            report = arrays_report(data, seed=seed, command=command)
        else:
            from occamlab.workflows.feature_reports import checkpoint_report

            report = checkpoint_report(
                model,
                shared.source(data, target, text, max_tokens),
                checkpoint,
                test=test,
                layer=layer,
                pool=pool or "auto",
                rows=rows,
                standardize=shared.standardization(mean, std),
                image_size=image_size,
                seed=seed,
                device=device,
                command=command,
            )
    shared.show(report, out, json)
