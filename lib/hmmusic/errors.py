"""The one exception that blames the input rather than the library."""


class InputError(ValueError):
    """A file, corpus or setting cannot be used. The message says which, and why."""
