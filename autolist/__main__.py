"""`python -m autolist`."""

import sys

from autolist.cli import main

if __name__ == "__main__":
    sys.exit(main())
