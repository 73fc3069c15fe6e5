"""Until workflows/train.py uses courses.py."""

from typing import Any

from occamlab.models.reading.tape import record
from occamlab.models.running.threads import isolated
from occamlab.training.checkpoints import weight_sketch as weight_sketch


def training_signature(spare: Any, runner: Any, x: Any) -> str:
    with isolated():
        return record(spare.train(), runner.inputs(spare, x.copy(), "cpu")).signature
