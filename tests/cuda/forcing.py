"""Makes a CUDA kernel of every loop that can be one, so that small programs test the back end."""

import contextlib
import os
from unittest import mock

from autolist.backends.codegen import costs
from autolist.backends.cuda import compiler, grids


@contextlib.contextmanager
def everywhere(worth_a_launch=256):
    with (
        mock.patch.dict(os.environ, AUTOLIST_BACKEND="cuda"),
        mock.patch.dict(costs._THRESHOLDS, cuda=costs._THRESHOLDS["cpu"]),
        mock.patch.object(compiler, "require_threads", lambda found: None),
        mock.patch.object(grids, "_WORTH_A_LAUNCH", worth_a_launch),
    ):
        yield
