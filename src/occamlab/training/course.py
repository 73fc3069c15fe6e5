"""Until workflows/train.py uses courses.py."""

from types import SimpleNamespace
from typing import Any

from occamlab.training import courses

Trained = Any


class Course:
    def __init__(self, *, scorer: Any, **given: Any) -> None:
        self.scorer, self.given = scorer, given

    def run(self, module: Any, lengths: list[int], *, calibrate: bool) -> Any:
        learner: Any = SimpleNamespace(module=module, runner=self.scorer, start="", fingerprints={})
        shorten = len(lengths) > 1
        made = courses.Course(learner, calibrate=calibrate, may_shorten=shorten, **self.given).run()
        named = courses.as_given(module)
        replaced = {named.get_parameter(name): v for name, v in made.uncalibrated.items()}
        return SimpleNamespace(**vars(made), plan=made.decision, replaced=replaced)
