"""The compiled passes over a program's nodes. `machine` calls them by their addresses."""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import int64, types, void

from occamlab._simd.caching import cached_jit
from occamlab._simd.convnet import maps, norms, products, winograd
from occamlab._simd.convnet.emitting import Scalars, Sweep, Vectors, Whole, Words, steps
from occamlab._simd.convnet.layers import ACTIVATION, MAXIMUM, MOVE, NORM, POOL, PRODUCT, SUM
from occamlab._simd.lanes import FLOAT, INT, Memory, vector_code

_SIGNATURE = void(*[int64] * 7)
_MAPS = {
    MOVE: (maps.move, maps.move_back),
    POOL: (maps.pool, maps.pool_back),
    MAXIMUM: (maps.maximum, maps.maximum_back),
    SUM: (maps.add, maps.add_back),
    ACTIVATION: (maps.activate, maps.activate_back),
}


def _pass(emit: Callable[[Sweep], None]) -> Any:
    @vector_code(_SIGNATURE)
    def code(
        builder: ir.IRBuilder,
        program: ir.Value,
        weights: ir.Value,
        gradient: ir.Value,
        values: ir.Value,
        deltas: ir.Value,
        rows: ir.Value,
        measures: ir.Value,
    ) -> None:
        def at(address: ir.Value, kind: ir.Type = FLOAT) -> Memory:
            return Memory(builder, builder.inttoptr(address, kind.as_pointer()))

        scalars = Scalars(at(weights)), Scalars(at(gradient))
        vectors = Vectors(at(values)), Vectors(at(deltas))
        counts = Whole(builder, rows), Whole(builder, measures)
        emit(Sweep(builder, Words(at(program, INT)), *scalars, *vectors, *counts))

    return code


@_pass
def _refresh(run: Sweep) -> None:
    for node in run.nodes():
        with node.patches.when():
            winograd.transform_filters(run, node)


@_pass
def _forward(run: Sweep) -> None:
    for node in run.nodes():
        with node.kind.when("==", NORM):
            norms.forward(run, node)
        for panel in run.panels():
            with (
                node.kind.when("==", PRODUCT),
                run.builder.if_else(winograd.applies(run, node)) as (transformed, direct),
            ):
                with transformed:
                    winograd.forward(run, node, panel)
                with direct:
                    products.forward(run, node, panel)
            for kind, (there, _) in _MAPS.items():
                with node.kind.when("==", kind):
                    there(run, node, panel)


@_pass
def _backward(run: Sweep) -> None:
    for node in run.nodes(backwards=True):
        with (node.learns + node.returns).when():
            for panel in run.panels():
                for at, count in (node.source, node.source_clears), (node.other, node.other_clears):
                    for i in steps(count):
                        panel.deltas[at + i] = run.zero
                with node.rectifies.when():
                    maps.rectify_back(node, panel)
                with node.kind.when("==", PRODUCT):
                    products.add_bias_gradient(run, node, panel)
                    with run.builder.if_else(winograd.applies(run, node)) as (transformed, direct):
                        with transformed:
                            winograd.backward(run, node, panel)
                        with direct:
                            products.backward(run, node, panel)
                for kind, (_, back) in _MAPS.items():
                    with node.kind.when("==", kind):
                        back(run, node, panel)
            with node.patches.when():
                winograd.add_filter_gradient(run, node)
            with node.kind.when("==", NORM):
                norms.backward(run, node)


@cached_jit
def refresh(
    program: int, weights: int, gradient: int, values: int, deltas: int, rows: int, measures: int
) -> None:
    _refresh(program, weights, gradient, values, deltas, rows, measures)


@cached_jit
def forward(
    program: int, weights: int, gradient: int, values: int, deltas: int, rows: int, measures: int
) -> None:
    _forward(program, weights, gradient, values, deltas, rows, measures)


@cached_jit
def backward(
    program: int, weights: int, gradient: int, values: int, deltas: int, rows: int, measures: int
) -> None:
    _backward(program, weights, gradient, values, deltas, rows, measures)


@cache
def address(function: Any) -> int:
    """Where one of the three is in this process. It is compiled, or loaded, on first use."""
    return types.CompileResultWAP(function.get_compile_result(_SIGNATURE)).__wrapper_address__()
