"""The exceptions that blame the input rather than the library."""


class InputError(ValueError):
    """A file, corpus or setting cannot be used. The message says which, and why."""


class Unsupported(InputError):
    """The corpus is sound, but too small or too uniform for a study."""
