"""The `name:key=value,key=value` spelling of built-in models and data sets."""

from occamlab._core.errors import InputError

Option = bool | int | float | str


def parse_options(text: str) -> tuple[str, dict[str, Option]]:
    """Split a name from its options.

    >>> parse_options("mlp:depth=3, activation=tanh, bias=false")
    ('mlp', {'depth': 3, 'activation': 'tanh', 'bias': False})
    """
    name, _, rest = text.partition(":")
    options: dict[str, Option] = {}
    for item in filter(str.strip, rest.split(",")):
        key, _, value = (part.strip() for part in item.partition("="))
        key = key.replace("-", "_")
        if not key or not value:
            raise InputError(f"In {text!r}, write each option as key=value, not {item.strip()!r}.")
        if key in options:
            raise InputError(f"In {text!r}, the option {key!r} is given twice.")
        options[key] = _typed(value)
    return name.strip().lower(), options


def _typed(value: str) -> Option:
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    for number in (int, float):
        try:
            return number(value)
        except ValueError:
            pass
    return value
