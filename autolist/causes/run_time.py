"""Limits that only the data runs into, so that the compiled program checks for them."""

from autolist.causes.cause import Cause, Topic

IMMUTABLE_LIST_FULL = Cause(
    Topic.RUN_TIME,
    "grows a `TensorArray` or a `list_ops` list past its room, while its length is traced",
    "The list has room for {1} elements, but needs {0}",
    "Give it a larger max_num_elements or capacity",
)
