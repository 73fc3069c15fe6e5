"""Files and arrays in, one `Dataset` out."""

from occamlab.data.dataset import Dataset, Split
from occamlab.data.graphs import Graph, from_edges
from occamlab.data.sources import load
from occamlab.data.synthetic import hypercube
from occamlab.data.tables.encoding import Encoding

__all__ = ["Dataset", "Encoding", "Graph", "Split", "from_edges", "hypercube", "load"]
