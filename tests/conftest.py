"""`--quick`: a fixed sample of the tests, for after each step of a change."""

import os
import zlib

os.environ.setdefault("AUTOLIST_VERIFY", "1")  # Check the IR after every pass.

ONE_IN = 12
#: A single test of these takes many seconds.
SLOW = ("test_examples", "test_devices", "test_generated_programs", "test_gpu_check", "test_hangs")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help=f"run about one test in {ONE_IN}")


def pytest_collection_modifyitems(config, items):
    def is_sampled(item):
        # By its name, so that adding a test leaves the rest of the sample as it is.
        return item.path.stem not in SLOW and zlib.crc32(item.nodeid.encode()) % ONE_IN == 0

    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not is_sampled(item)])
        items[:] = filter(is_sampled, items)
