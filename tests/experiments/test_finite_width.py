import json
from dataclasses import replace

from occamlab_experiments.figures import finite_width
from occamlab_experiments.lab import Lab
from occamlab_experiments.reproduction import reproduce

TINY = finite_width.Setting(4, (1, 2), (8, 32), tolerance=1.0, effort=0.01)


def test_parity_gains_from_a_finite_width(monkeypatch):
    monkeypatch.setattr(finite_width, "QUICK", TINY)
    summary = reproduce("finite-width", Lab()).summary
    assert [claim["verdict"] for claim in summary["claims"]][:2] == ["holds", "holds"]
    json.dumps(summary, allow_nan=False)


def test_an_upper_limit_decides_nothing(monkeypatch):
    monkeypatch.setattr(finite_width, "QUICK", replace(TINY, effort=1e-6))
    summary = reproduce("finite-width", Lab()).summary
    assert summary["claims"][0]["verdict"] == "inconclusive"
    assert any("upper limit" in note for note in summary["notes"])
    json.dumps(summary, allow_nan=False)
