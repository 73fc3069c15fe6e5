"""Table 3.2: how the discrete network's prior scales, judged at both ends of its bounds."""

import math

import numpy as np

from occamlab.dfcn import bounds
from occamlab_experiments.harness import Lab, Line, Outcome, Panel, judge_exact

SIZES, ONES = np.arange(4, 61), (1, 4, 16)


def run(lab: Lab) -> Outcome:
    n = int(SIZES[-1])
    lab.note(f"The width M is 2^(n-1). Claims are judged by the bounds at n = {n}.")
    sizes = [(size, 2 ** (size - 1)) for size in SIZES.tolist()]
    constant = np.exp([bounds.constant(*size) for size in sizes])
    entropy = {
        t: -np.array([bounds.entropy(size, t, width) for size, width in sizes[2:]])
        / (t * (4 / 3) ** SIZES[2:, None] / 2)
        for t in ONES
    }
    orders = np.arange(1, n // 2)
    nats = -np.array([bounds.parity(n, k, 2 ** (n - 1)) for k in orders.tolist()])
    leading = 2.0 ** (n - 1) * (orders * math.log(1.5) + math.log(2))
    bits_a_literal = nats / math.log(2) / (orders * 2 ** (orders - 1))[:, None]
    slopes = np.polyfit(orders, np.log2(bits_a_literal), 1)[0]
    near_one = {"above": 0.9, "below": 1.1}
    claims = [
        judge_exact("A constant's probability tends to 1.", "P", constant[-1], above=0.99),
        judge_exact("It tends to 1/2.", "P", constant[-1], above=0.49, below=0.51),
        judge_exact(
            "With t ones, -ln P is at most t (4/3)^n / 2.",
            "the lower bound's -ln P over that",
            [ratios[-1, 0] for ratios in entropy.values()],
            below=1.1,
        ),
        judge_exact(
            "For k-parity, -ln P is M (k ln 1.5 + ln 2).",
            "the bounds over that",
            nats / leading[:, None],
            **near_one,
        ),
        judge_exact(
            "Its -log₂ P / K goes as 2^(k-n), as printed.", "slope in k", slopes, **near_one
        ),
        judge_exact("It goes as 2^(n-k).", "slope in -k", -slopes, **near_one),
    ]
    entropy_lines = [
        Line(SIZES[2:], ratios[:, 1], f"t = {t}", color, band=tuple(ratios.T))
        for color, (t, ratios) in enumerate(entropy.items())
    ]
    constant_lines = [Line(SIZES, constant[:, 1], band=tuple(constant.T))]
    parity_lines = [
        Line(orders, bits_a_literal[:, 1], "Bounds", 0, "o"),
        Line(orders, 2.0 ** (n - orders), "2^(n-k)", 1),
        Line(orders, 2.0 ** (orders - n), "2^(k-n)", 3, ":"),
    ]
    panels = [
        Panel("Constant", "n", "P(f)", constant_lines),
        Panel("t-entropy", "n", "-ln P over t (4/3)^n / 2", entropy_lines, "y"),
        Panel(f"k-parity, n = {n}", "k", "-log₂ P / K_DNF", parity_lines, "y"),
    ]
    return Outcome(claims, [panels])
