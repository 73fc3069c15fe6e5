"""Files and arrays in, one `Dataset` out."""

from occamlab.data.dataset import Dataset, Split
from occamlab.data.encoding.encoding import Encoding
from occamlab.data.graphs import Graph, from_edges
from occamlab.data.readers.synthetic import hypercube
from occamlab.data.sources import load

__all__ = ["Dataset", "Encoding", "Graph", "Split", "from_edges", "hypercube", "load"]
