"""A small call into each part of the library that is compiled."""

import occamlab as ol


def use_all_compiled_code():
    x, f, init = ol.data.hypercube(3), "00001111", ol.Gaussian(1.4, 0.3)
    y, model = [int(bit) for bit in f], "mlp:depth=1,width=8"
    ol.complexity.distribution(ol.sample_prior(model, x, 1000, init=init))
    ol.complexity.entropy(f)
    ol.complexity.dnf("01101011")
    ol.kernels.nngp(model, x, init=init)
    ol.log_probability(model, x, f, init=init)
    ol.sample_trained(
        model, x, y, 2, train_size=4, batch_size=2, stop="steps", max_steps=3, path="fused"
    )
    images = x.repeat(2, axis=0).repeat(6, axis=1)[:, :16].reshape(16, 4, 4)
    ol.sample_prior("cnn:width=2", images, 10, path="fused")
    ol.sample_trained("cnn:width=2", images, y * 2, 1, train_size=4, stop="steps", max_steps=1)
    ol.dfcn.sample_prior(3, 4, 1000)
    ol.dfcn.probability(f, 4)
    ol.dfcn.metropolis(f, train_indices=[0, 7], width=4, kappa=10, weight_decay=0, steps=100)
    points = ol.two_layer.sparse_parity(8, d=4, k=2)
    ol.two_layer.langevin(
        ol.two_layer.Network(8), *points, noise_variance=1.0, burn_in=1.0, duration=1.0, draws=10
    )
