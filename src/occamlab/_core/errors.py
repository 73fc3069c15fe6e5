"""The one error that users are meant to see."""


class InputError(ValueError):
    """The user's data, model or argument is at fault. The message names the cause."""
