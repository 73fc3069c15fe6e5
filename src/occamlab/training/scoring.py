"""Going: use `Runner`."""

from typing import Any

from occamlab.models.running.runner import Runner


class Scorer(Runner):
    def __new__(  # type: ignore[misc]
        cls,
        squash: int = 0,
        first_output: bool = False,
        dtype: Any = None,
        channels_last: bool = False,
    ) -> Runner:
        return Runner(dtype, int(first_output), squash, channels_last=channels_last)
