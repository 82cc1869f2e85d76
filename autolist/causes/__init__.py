"""The catalogue of refusals: each reason for a `ConversionError`, with its remedy.

Errors, warnings and `explain` quote these, and `make docs` writes `docs/refusals.md` from them.
Code that raises one imports this package, whichever file the entry is in.
"""

# ruff: noqa: F403

from autolist.causes.arrays import *
from autolist.causes.cause import Cause as Cause
from autolist.causes.cause import Topic as Topic
from autolist.causes.containers import *
from autolist.causes.effects import *
from autolist.causes.identity import *
from autolist.causes.jitting import *
from autolist.causes.loops import *
from autolist.causes.numbers import *
from autolist.causes.run_time import *
from autolist.causes.setup import *
from autolist.causes.shapes import *
