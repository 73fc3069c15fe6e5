"""A comparison's ranking, as a table and as a plot."""

from collections.abc import Iterable
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from occamlab._core.estimate import Estimate
from occamlab.data.tasks import Classification, Regression
from occamlab.report.section import Summary, Table
from occamlab.report.style import BLUE, GRAY, GREEN, INK, as_label, panels

_LABEL_LENGTH = 52


def numbered(ranks: Iterable[int]) -> str:
    """Ascending ranks, with runs shortened.

    >>> numbered([1, 2, 4, 5, 6, 9])
    '#1, #2, #4-6, #9'
    """
    parts = []
    for _, pairs in groupby(enumerate(ranks), lambda pair: pair[1] - pair[0]):
        run = [rank for _, rank in pairs]
        parts += [f"#{run[0]}-{run[-1]}"] if len(run) > 2 else [f"#{rank}" for rank in run]
    return ", ".join(parts)


def is_regression(summary: Summary) -> bool:
    return bool(summary["data"].get("targets"))


def shown(summary: Summary, error: Estimate | float) -> str:
    return (Regression((), (), ()) if is_regression(summary) else Classification()).show(error)


def setting(summary: Summary) -> str:
    """What was compared, and the errors to beat."""
    baseline, rows = summary["baseline"], f"The same {summary['m']:,} training rows"
    linear = ""
    if name := baseline.get("linear_model"):
        linear = f", and {name} on those rows {shown(summary, baseline['linear_error'])}"
    if is_regression(summary):
        names = summary["data"]["targets"]
        unit = f"the unit of {names[0]}" if len(names) == 1 else "the targets' own units"
        return (
            f"{rows} for all. A regression has no bound, which needs classes. Errors are root mean "
            f"squares, in {unit}: the mean has {shown(summary, baseline['mean_error'])}{linear}."
        )
    labels = (
        "two-class task"
        if summary.get("format") == 1
        else f"{summary['data']['classes']:,} classes"
    )
    return (
        f"{rows} and {labels} for all. The bounds are approximate, and share delta = "
        f"{summary['delta']}. Always answering the majority class has error "
        f"{baseline['majority_error']:.1%}{linear}."
    )


def ranking_table(summary: Summary) -> Table:
    rows = [_cells(summary, row) for row in summary["ranking"]]
    return Table([list(cells.values()) for cells in rows], list(rows[0]))


def _cells(summary: Summary, row: Summary) -> dict[str, str]:
    bound, behind, run = row["bound"], row["behind_first"], row["training"]
    cells = {
        "#": str(row["rank"]),
        "Candidate": row["name"],
        "ln P": f"{bound['log_evidence']:.1f}",
        "Behind #1": f"{behind['gap']:.1f} ± {behind['gap_stderr']:.1f}" if behind else "",
    }
    if not is_regression(summary):
        cells["Bound"] = f"{bound['error']:.1%}"
    if run:
        error = run["test_error"]
        cells["Test error"] = "none" if error is None else shown(summary, error)
    notes = {
        f"ties {numbered(row['tied_with'])}": row["tied_with"],
        "Monte Carlo": bound["monte_carlo"],
        "unstable": not bound["stable"],
        "not converged": not bound["converged"],
        "noise": bound["noise"] and not is_regression(summary),
        "underfitted": run and run["underfitted"],
    }
    return {**cells, "Notes": "; ".join(note for note, applies in notes.items() if applies)}


def ranking_figure(summary: Summary) -> Figure:
    rows = summary["ranking"]
    count = 2 if summary["trained"] or not is_regression(summary) else 1
    with panels(count, height=1.5 + 0.28 * len(rows)) as (figure, (gaps, *others)):
        _gap_panel(gaps, rows)
        ranks = [row["rank"] for row in rows]
        gaps.set_yticks(ranks, [_label(row) for row in rows])
        for errors in others:
            _error_panel(errors, summary)
            errors.set_yticks(ranks, [""] * len(rows))
        for axes in (gaps, *others):
            axes.set_ylim(len(rows) + 0.6, 0.4)
            axes.tick_params(axis="y", length=0)
            axes.grid(axis="y", color=GRAY, alpha=0.2)
        figure.legend(loc="outside lower right", ncols=6)
    return figure


def _gap_panel(axes: Axes, rows: list[Summary]) -> None:
    axes.axvline(0, color=GRAY, lw=1)
    axes.plot(0, 1, "*", color=INK, ms=8)
    for apart, label in ((True, "Clearly behind"), (False, "Ties #1")):
        points = [
            (behind["gap"], row["rank"], behind["margin"])
            for row in rows[1:]
            if (behind := row["behind_first"])["distinguishable"] == apart
        ]
        if points:
            gaps, ranks, margins = zip(*points, strict=True)
            face = INK if apart else "white"
            axes.errorbar(
                gaps, ranks, xerr=margins, fmt="D", ms=4.5, color=INK, mfc=face, lw=1, label=label
            )
    axes.set(title="Evidence, with 95% intervals", xlabel="Nats of ln P behind #1")


def _error_panel(axes: Axes, summary: Summary) -> None:
    rows, baseline = summary["ranking"], summary["baseline"]
    points = [
        (run["test_error"], row["rank"], run["test_error_stderr"])
        for row in rows
        if (run := row["training"]) and run["test_error"] is not None
    ]
    if points:
        errors, ranks, spreads = zip(*points, strict=True)
        axes.errorbar(errors, ranks, xerr=spreads, fmt="s", ms=4.5, color=GREEN, label="Measured")
    if name := baseline["linear_model"]:
        axes.axvline(baseline["linear_error"], color=INK, ls=":", lw=1, label=name.capitalize())
    if is_regression(summary):
        axes.axvline(baseline["mean_error"], color=GRAY, ls="--", lw=1, label="The mean")
        axes.set_xlabel("Root mean square")
    else:
        bounds = [row["bound"]["error"] for row in rows]
        axes.plot(bounds, [row["rank"] for row in rows], "o", color=BLUE, ms=5, label="Bound")
        axes.axvline(baseline["majority_error"], color=GRAY, ls="--", lw=1, label="Majority class")
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(title="Test error", xlim=(0, None))


def _label(row: Summary) -> str:
    return f"{as_label(row['name'], _LABEL_LENGTH)}  #{row['rank']}"
