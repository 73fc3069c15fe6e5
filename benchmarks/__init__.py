"""The source of every measured figure in the docs: python -m benchmarks --help"""
