"""Vector building blocks for Numba: a matrix tile, activations and random numbers.

Each is an intrinsic that emits LLVM vector code, callable from compiled functions alone. The
vector types are generic, so LLVM splits them to suit any processor. Arrays are flat and
contiguous, positions are offsets into them, and nothing checks bounds.
"""
