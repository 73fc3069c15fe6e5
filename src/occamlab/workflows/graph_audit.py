"""What the audit says differently when its inputs are the nodes of a graph."""

from dataclasses import replace

from occamlab.data import Dataset
from occamlab.report.results import Finding

NO_PHASE = (
    "The phase is not measured on a graph. It follows each input from layer to layer, and a graph "
    "network mixes every node with its neighbours."
)
_DEPENDENCE = (
    "The bound assumes that training and test rows are independent draws from one source. Nodes of "
    "one graph are not: they share neighbours, the model sees the test nodes' features, and a "
    "given split may be balanced by class. So it is a score for ranking models, not a guarantee."
)


def qualified_bound(finding: Finding, data: Dataset) -> Finding:
    if data.kind != "graph":
        return finding
    finding = replace(finding, detail=f"{finding.detail} {_DEPENDENCE}")
    if finding.tone != "good":
        return finding
    claim = (
        finding.title.removeprefix("The ").partition(", before")[0].replace(" is ", " would be ")
    )
    return replace(finding, tone="neutral", title=f"Were nodes independent, {claim}")
