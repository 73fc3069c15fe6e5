"""What the audit does and says differently when its inputs are the nodes of a graph."""

from dataclasses import replace

import numpy as np

from occamlab.data import Dataset, Graph
from occamlab.report.results import Finding

NO_PHASE = (
    "The phase is not measured on a graph. It follows each input from layer to layer, and a graph "
    "network mixes every node with its neighbours."
)
NODE_ORDER = (
    "Nodes are ordered so that similar ones are adjacent, without looking at their labels: by "
    "clustering their features, averaged over their neighbours."
)
_DEPENDENCE = (
    "The bound assumes that training and test rows are independent draws from one source. Nodes of "
    "one graph are not: they share neighbours, the model sees the test nodes' features, and a given "
    "split may be balanced by class. So here it is a score for ranking models, and no guarantee."
)


def qualified_bound(finding: Finding, data: Dataset) -> Finding:
    if data.kind != "graph":
        return finding
    finding = replace(finding, detail=f"{finding.detail} {_DEPENDENCE}")
    if finding.tone != "good":
        return finding
    title = finding.title.replace("Test error is", "Were nodes independent, test error would be")
    return replace(finding, tone="neutral", title=title.partition(", before")[0])


def node_descriptions(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """Rows whose distances mean something, as node numbers' do not: files often sort by label."""
    rows = graph.propagation[nodes.ravel()] @ graph.propagation @ graph.features
    rows = rows[:, np.union1d(rows.indices, [0])].toarray()
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)
