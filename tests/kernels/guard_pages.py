"""Runs a kernel on hostile operands, with each array next to memory that it may not touch."""

import ctypes
import faulthandler
import mmap
import os
import signal
import warnings

import numpy as np

from autolist.backends.codegen.scalar import text
from autolist.backends.codegen.scalar.code import BITS, PARTS, While, used_by
from autolist.backends.cpu import compiler, handler, machine

_GUARD = 64 * mmap.PAGESIZE
#: A hostile trip count makes a loop endless, which is no fault.
_SECONDS = 0.02
_libc = ctypes.CDLL(None)


def _hostile(random, type, size):
    if type in PARTS:
        return _hostile(random, PARTS[type], 2 * size)
    if type == "i1":
        return random.integers(0, 2, size).astype(np.uint8)
    if type in ("float", "double"):
        values = [0, 1, -1, 2.5, 7, 1e3, -1e3, 1e30, np.inf, np.nan]
        return random.choice(values, size).astype(f"f{BITS[type] // 8}")
    top = 2 ** (BITS[type] - 1)
    # Zeros are common, as a fault's code that is not zero would end most loops at once.
    values = [*[0] * 8, 1, 2, 3, -1, -2, 17, 18, 19, -19, 100, -100, 5000, top // 2, top - 1, -top]
    return random.choice(np.array(values, np.int64), size).astype(f"i{BITS[type] // 8}")


def _between_guards(data, at_end):
    """The memory, and the address of a copy of `data` that touches one of its guards."""
    room = -(-data.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, room + 2 * _GUARD)
    base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for guard in base, base + _GUARD + room:
        assert _libc.mprotect(ctypes.c_void_p(guard), ctypes.c_size_t(_GUARD), 0) == 0
    address = base + _GUARD + at_end * (room - data.nbytes)
    ctypes.memmove(address, data.ctypes.data, data.nbytes)
    return memory, address


def _call(function, addresses):
    """With as much of XLA's call frame as a handler reads."""
    buffers = [(ctypes.c_uint64 * 4)(0, 0, 0, address) for address in addresses]
    pointers = (ctypes.c_uint64 * len(buffers))(*map(ctypes.addressof, buffers))
    function((ctypes.c_uint64 * 10)(*[0] * 9, ctypes.addressof(pointers)))


def stays_in_bounds(routine, seed, tries=2):
    code = compiler.scalar_form(routine).code
    for loop in code:
        if isinstance(loop, While):
            loop.sharing = None
    given = [memory for memory in used_by(code) if memory.content is None]
    constants = [memory for memory in used_by(code) if memory.content is not None]
    entry = handler.text([handler.Pointer("operand", k) for k in range(len(given))])
    name = machine.registered(f"{text.function('kernel', code, given, constants)}\n{entry}")
    address = machine._started().engine.get_function_address(name)
    function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(address)
    random = np.random.default_rng(seed)
    for k in range(tries):
        arrays = [_between_guards(_hostile(random, x.type, x.size), k % 2) for x in given]
        with warnings.catch_warnings(action="ignore"):  # The child never calls JAX.
            child = os.fork()
        if not child:
            try:
                faulthandler.disable()
                signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
                signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS)
                _call(function, [address for _, address in arrays])
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) not in (0, -signal.SIGVTALRM):
            return False
    return True
