"""A comparison's ranking, as a table and as a plot."""

from collections.abc import Iterable
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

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


def ranking_table(summary: Summary) -> Table:
    rows = [_cells(row) for row in summary["ranking"]]
    return Table([list(cells.values()) for cells in rows], list(rows[0]))


def _cells(row: Summary) -> dict[str, str]:
    bound, behind, run = row["bound"], row["behind_first"], row["training"]
    cells = {
        "#": str(row["rank"]),
        "Candidate": row["name"],
        "ln P": f"{bound['log_evidence']:.1f}",
        "Behind #1": f"{behind['gap']:.1f} ± {behind['gap_stderr']:.1f}" if behind else "",
        "Bound": f"{bound['error']:.1%}",
    }
    if run:
        cells["Test error"] = "none" if run["test_error"] is None else f"{run['test_error']:.1%}"
    notes = {
        f"ties {numbered(row['tied_with'])}": row["tied_with"],
        "Monte Carlo": bound["monte_carlo"],
        "unstable": not bound["stable"],
        "not converged": not bound["converged"],
        "noise": bound["noise"],
        "underfitted": run and run["underfitted"],
    }
    return {**cells, "Notes": "; ".join(note for note, applies in notes.items() if applies)}


def ranking_figure(summary: Summary) -> Figure:
    rows = summary["ranking"]
    with panels(2, height=1.5 + 0.28 * len(rows)) as (figure, (gaps, errors)):
        _gap_panel(gaps, rows)
        _error_panel(errors, rows, summary["baseline"]["majority_error"])
        ranks = [row["rank"] for row in rows]
        gaps.set_yticks(ranks, [_label(row) for row in rows])
        errors.set_yticks(ranks, [""] * len(rows))
        for axes in (gaps, errors):
            axes.set_ylim(len(rows) + 0.6, 0.4)
            axes.tick_params(axis="y", length=0)
            axes.grid(axis="y", color=GRAY, alpha=0.2)
        figure.legend(loc="outside lower right", ncols=5)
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


def _error_panel(axes: Axes, rows: list[Summary], majority: float) -> None:
    bounds = [row["bound"]["error"] for row in rows]
    axes.plot(bounds, [row["rank"] for row in rows], "o", color=BLUE, ms=5, label="Bound")
    points = [
        (run["test_error"], row["rank"], run["test_error_stderr"])
        for row in rows
        if (run := row["training"]) and run["test_error"] is not None
    ]
    if points:
        errors, ranks, spreads = zip(*points, strict=True)
        axes.errorbar(errors, ranks, xerr=spreads, fmt="s", ms=4.5, color=GREEN, label="Measured")
    axes.axvline(majority, color=GRAY, ls="--", lw=1, label="Majority class")
    axes.set(title="Two-class test error", xlim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _label(row: Summary) -> str:
    return f"{as_label(row['name'], _LABEL_LENGTH)}  #{row['rank']}"
