"""The Bayesian posterior of a two-layer network, and its single-neuron theory."""

from occamlab.two_layer.draws import Draws
from occamlab.two_layer.network import Network
from occamlab.two_layer.parity import critical_noise_variance, sparse_parity
from occamlab.two_layer.sampling import langevin, single_neuron

__all__ = [
    "Draws",
    "Network",
    "critical_noise_variance",
    "langevin",
    "single_neuron",
    "sparse_parity",
]
