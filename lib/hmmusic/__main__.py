"""`python -m hmmusic` is the `hmmusic` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
