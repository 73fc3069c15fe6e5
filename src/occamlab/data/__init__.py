"""Files and arrays in, one `Dataset` out. Names load on first use: the readers take a second."""

from typing import TYPE_CHECKING

from occamlab._core.lazy import lazy_names

if TYPE_CHECKING:
    from occamlab.data.dataset import Dataset, from_edges, load
    from occamlab.data.encoding.encoding import Encoding
    from occamlab.data.examples import Split
    from occamlab.data.folders import read_image_folder
    from occamlab.data.graphs import Graph
    from occamlab.data.readers.downloads import cache_folder
    from occamlab.data.readers.synthetic import hypercube

__all__ = [
    "Dataset",
    "Encoding",
    "Graph",
    "Split",
    "cache_folder",
    "from_edges",
    "hypercube",
    "load",
    "read_image_folder",
]
__getattr__, __dir__ = lazy_names(__name__)
