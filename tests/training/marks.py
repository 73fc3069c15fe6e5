import pytest


def quick(cases, *kept):
    """Parameters of a test, all marked slow but those that are `kept`."""
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=() if case in kept else pytest.mark.slow,
        )
        for case in cases
    ]
