"""The plots of an audit."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from occamlab._core.estimate import Estimate
from occamlab.diagnostics import Propagation
from occamlab.report.formatting import percent
from occamlab.report.results import ComplexityResult, KernelRanks, ScaleCheck, ZipfAtSize
from occamlab.report.style import BLUE, GRAY, GREEN, INK, ORANGE, RED, panels

_FEWEST_REPEATS = 10


def errors(bound: Estimate, trained: Estimate | None, majority: Estimate) -> Figure:
    measured = {"Measured, after training": trained} if trained else {}
    rates = {**measured, "PAC-Bayes bound": bound, "Majority class": majority}
    values = [rate.value for rate in rates.values()]
    colors = [GREEN, BLUE, GRAY][-len(values) :]
    with panels(1, height=0.7 + 0.42 * len(values)) as (figure, (axes,)):
        spreads = [rate.stderr or 0.0 for rate in rates.values()]
        bars = axes.barh(list(rates), values, xerr=spreads, color=colors, height=0.62, ecolor=INK)
        axes.bar_label(bars, [percent(rate) for rate in rates.values()], padding=6)
        axes.invert_yaxis()
        axes.set(xlim=(0, 1.25 * max(np.add(values, spreads))), xlabel="Two-class test error")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(axis="y", length=0)
    return figure


def phase(signal: Propagation, check: ScaleCheck | None) -> Figure:
    """Correlation and gradient by layer, with those at the scale that was tried."""
    signals = [(f"As audited: {signal.phase}", signal, BLUE)]
    if check:
        tried = f"sigma_w = {check.init.sigma_w}, sigma_b = 0: {check.signal.phase}"
        signals.append((tried, check.signal, GREEN if check.helps else GRAY))
    with panels(2) as (figure, (left, right)):
        for label, each, color in signals:
            layers = np.arange(1, len(each.layers) + 1)
            for axes, values, spread in (
                (left, each.correlation, each.correlation_stderr),
                (right, each.gradient, each.gradient_stderr),
            ):
                axes.errorbar(layers, values, spread, fmt=".-", color=color, label=label)
                axes.set(xlabel="Input of weight layer")
                axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        left.set(title="Correlation between inputs", ylabel="Mean cosine")
        left.set_ylim(min(0, left.dataLim.ymin) - 0.03, 1.03)
        right.set(title=f"Gradient:  χ = {signal.chi}", ylabel="Norm", yscale="log")
        low, high = right.get_ylim()
        margin = max(1, 10 * low / high) ** 0.5  # at least a decade, so that flat looks flat
        right.set_ylim(low / margin, high * margin)
        right.legend(loc="best")
    return figure


def ranks(sizes: Sequence[ZipfAtSize]) -> Figure:
    with panels(len(sizes)) as (figure, all_axes):
        for axes, size in zip(all_axes, sizes, strict=True):
            _rank_panel(axes, size)
    return figure


def _rank_panel(axes: Axes, size: ZipfAtSize) -> None:
    fits = [curve.fit for curve in size.curves]
    for number, curve in enumerate(size.curves):
        label = None if number else f"Counted, on {len(size.curves)} subsets of inputs"
        style = ".-" if len(curve.ranks) < 10 else "-"
        axes.loglog(curve.ranks, curve.probabilities, style, color=BLUE, alpha=0.55, label=label)
    label = "Fitted, over the ranks shown"
    for fit in fits:
        if fit.alpha and fit.ranks and fit.amplitude:
            ends = np.array(fit.ranks, float)
            axes.plot(ends, fit.amplitude * ends**-fit.alpha.value, color=ORANGE, lw=1, label=label)
            label = "_"
    span = np.array([1, max(10, *(curve.ranks[-1] for curve in size.curves))], float)
    if size.normalization and size.normalization.value > 0:
        line = size.normalization.value / span
        axes.plot(span, line, "--", color=INK, lw=1, label="Zipf's law, with nothing fitted")
    exponent = f"α = {size.alpha}" if size.alpha else "too few repeats to fit"
    axes.set(title=f"m = {size.m}:  {exponent}", xlabel="Rank", ylabel="P(f)")
    axes.set_ylim(0.4 / size.samples, 1.5)
    axes.legend(loc="upper right")


def all_ranks(result: KernelRanks, size: ZipfAtSize) -> Figure:
    """The counted curve and the kernel's on the same inputs, over every rank. Axes are in bits."""
    curve, labels, counted, bit = result.curve, result.labels, size.curves[0], np.log(2)
    rank, probability = curve.log_rank / bit, curve.log_probability / bit
    with panels(2) as (figure, (left, right)):
        left.plot([0, curve.m], [0, -curve.m], ":", color=GRAY, lw=1, label="Limit: P = 1 / rank")
        # A function drawn a few times is mostly one of many rarer ones that was lucky.
        if (repeated := counted.probabilities * size.samples >= _FEWEST_REPEATS).any():
            points = np.log2(counted.ranks[repeated]), np.log2(counted.probabilities[repeated])
            left.plot(*points, color=BLUE, lw=2, zorder=3, label="Counted, from the network")
        band = curve.log_rank_low / bit, curve.log_rank_high / bit
        left.fill_betweenx(probability, *band, color=GREEN, alpha=0.15, lw=0)
        left.plot(rank, probability, ".", color=GREEN, ms=3, label="Infinite width, with 95% band")
        if np.isfinite(labels.log_probability):
            is_limit = labels.log_rank.stderr is None
            place = labels.log_rank.value / bit, labels.log_probability / bit
            name = "True labels, at most" if is_limit else "True labels"
            left.plot(*place, "<" if is_limit else "*", color=RED, ms=11, label=name)
        left.set(title=f"m = {curve.m}:  every rank", ylabel="log₂ P(f)")
        left.legend(loc="best")

        exponent, spread = curve.exponent, 2 * curve.exponent_stderr
        right.axhline(1, ls="--", color=INK, lw=1, label="Zipf's law")
        sloped = np.isfinite(exponent)
        edges = (exponent - spread)[sloped], (exponent + spread)[sloped]
        right.fill_between(rank[sloped], *edges, color=GREEN, alpha=0.15, lw=0)
        right.plot(rank, exponent, ".", color=GREEN, ms=3, label="Infinite width")
        right.set(title="Local exponent", ylabel="α", ylim=(0, 2), xlim=left.get_xlim())
        right.legend(loc="best")
        for axes in (left, right):
            axes.set_xlabel("log₂ rank")
    return figure


def complexity(result: ComplexityResult) -> Figure:
    label = "Lempel-Ziv complexity K (bits)"
    with panels(2 if result.envelope else 1) as (figure, all_axes):
        axes = all_axes[0]
        for law, name, color in (
            (result.prior, "Network", BLUE),
            (result.random, "Coin flips", GRAY),
        ):
            spread = np.nan_to_num(law.stderr)
            axes.errorbar(
                law.complexity, law.probability, spread, fmt=".-", color=color, label=name
            )
        axes.axvline(result.true_labels, color=RED, ls=":", label="True labels")
        axes.set(yscale="log", title="How complex its functions are", xlabel=label, ylabel="P(K)")
        axes.set_ylim(min(result.prior.probability.min(), 1e-4) / 2, 1.5)
        axes.legend(loc="best")
        if envelope := result.envelope:
            axes = all_axes[1]
            cloud = envelope.cloud_complexity, envelope.cloud_probability
            axes.semilogy(*cloud, ".", color=BLUE, alpha=0.4, label="Functions that repeat")
            line = 2 ** (-envelope.a.value * envelope.complexity - envelope.b.value)
            axes.plot(envelope.complexity, line, color=ORANGE, label="Envelope")
            axes.set(title=f"P(f) against K:  a = {envelope.a}", xlabel=label)
            axes.set_ylabel("P(f)")
            axes.legend(loc="best")
    return figure
