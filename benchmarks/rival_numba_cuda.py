"""The ensembles in numba-cuda: a thread for each example, in single precision throughout.

They draw JAX's random numbers, so they do the same work and their results can be compared.
"""

import math

import jax
import numpy as np
from ensembles import DRIFT, END_TIME, NOISE, STEPS, TOLERANCE
from numba import cuda

f32, i32, u32 = np.float32, np.int32, np.uint32
BLOCK = 64
#: From Giles, "Approximating the erfinv function".
CENTRE = tuple(
    map(
        f32,
        """2.81022636e-08 3.43273939e-07 -3.5233877e-06 -4.39150654e-06 0.00021858087
        -0.00125372503 -0.00417768164 0.246640727 1.50140941""".split(),
    )
)
TAIL = tuple(
    map(
        f32,
        """-0.000200214257 0.000100950558 0.00134934322 -0.00367342844 0.00573950773
        -0.0076224613 0.00943887047 1.00167406 2.83297682""".split(),
    )
)


@cuda.jit(device=True)
def mixed(x, y, rotation):
    x = u32(x + y)
    return x, u32(x ^ (u32(y << u32(rotation)) | u32(y >> u32(32 - rotation))))


@cuda.jit(device=True)
def four_rounds(x, y, a, b, c, d, first, second):
    x, y = mixed(x, y, a)
    x, y = mixed(x, y, b)
    x, y = mixed(x, y, c)
    x, y = mixed(x, y, d)
    return u32(x + first), u32(y + u32(second))


@cuda.jit(device=True)
def threefry(key0, key1, count):
    key2 = u32(key0 ^ key1 ^ u32(0x1BD11BDA))
    x, y = four_rounds(key0, u32(key1 + u32(count)), 13, 15, 26, 6, key1, key2 + u32(1))
    x, y = four_rounds(x, y, 17, 29, 16, 24, key2, key0 + u32(2))
    x, y = four_rounds(x, y, 13, 15, 26, 6, key0, key1 + u32(3))
    x, y = four_rounds(x, y, 17, 29, 16, 24, key1, key2 + u32(4))
    return four_rounds(x, y, 13, 15, 26, 6, key2, key0 + u32(5))


@cuda.jit(device=True)
def uniform(key0, key1, count):
    x, y = threefry(key0, key1, count)
    return f32(u32(u32(x ^ y) >> u32(9))) * f32(2**-23)


@cuda.jit(device=True)
def polynomial(x, c):
    high = (((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]
    return (((high * x + c[5]) * x + c[6]) * x + c[7]) * x + c[8]


@cuda.jit(device=True)
def normal(key0, key1):
    x = f32(2) * uniform(key0, key1, 0) + f32(2**-24 - 1)
    w = -math.log1p(-x * x)
    if w < f32(5):
        return f32(2**0.5) * x * polynomial(w - f32(2.5), CENTRE)
    return f32(2**0.5) * x * polynomial(math.sqrt(w) - f32(3), TAIL)


@cuda.jit
def adaptive_ode(mus, out):
    k = cuda.grid(1)
    if k >= len(out):
        return
    mu, t, x, v, h = mus[k], f32(0), f32(2), f32(0), f32(0.01)
    while t < f32(END_TIME):
        dv = mu * (f32(1) - x * x) * v - x
        x1, v1 = x + h * v, v + h * dv
        ev = mu * (f32(1) - x1 * x1) * v1 - x1
        error = f32(0.5) * h * (abs(v1 - v) + abs(ev - dv)) / f32(TOLERANCE)
        if error <= f32(1):
            t, x, v = t + h, x + f32(0.5) * h * (v + v1), v + f32(0.5) * h * (dv + ev)
        factor = min(max(f32(0.9) / math.sqrt(error + f32(1e-6)), f32(0.2)), f32(2))
        h = min(h * factor, f32(END_TIME + 1e-4) - t)
    out[k] = x


@cuda.jit
def first_passage(keys, out):
    k = cuda.grid(1)
    if k >= len(out):
        return
    key0, key1, x, step = keys[k, 0], keys[k, 1], f32(0), i32(0)
    while step < i32(STEPS):
        own0, own1 = threefry(key0, key1, step)
        x += f32(DRIFT) + f32(NOISE) * normal(own0, own1)
        if x > f32(1):
            break
        step = i32(step + 1)
    out[k] = step


@cuda.jit(device=True)
def double_well(x):
    return f32(2) * (x * x - f32(1)) * (x * x - f32(1))


@cuda.jit
def metropolis(keys, out):
    k = cuda.grid(1)
    if k >= len(out):
        return
    key0, key1, x, total = keys[k, 0], keys[k, 1], f32(0), f32(0)
    for step in range(STEPS):
        own0, own1 = threefry(key0, key1, step)
        proposal = x + f32(2) * uniform(own0, own1, 0) - f32(1)
        if uniform(own0, own1, 1) < math.exp(double_well(x) - double_well(proposal)):
            x = proposal
        total += x * x
    out[k] = total / f32(STEPS)


@cuda.jit
def mandelbrot(points, out):
    k = cuda.grid(1)
    if k >= len(out):
        return
    a, b, x, y, step = points[k, 0], points[k, 1], f32(0), f32(0), i32(0)
    while step < i32(STEPS) and x * x + y * y <= f32(4):
        x, y, step = x * x - y * y + a, f32(2) * x * y + b, i32(step + 1)
    out[k] = step


def call_for(name, examples):
    """A call that runs the kernel and waits for it. Its result stays on the device."""
    is_keys = jax.dtypes.issubdtype(examples.dtype, jax.dtypes.prng_key)
    given = cuda.to_device(np.array(jax.random.key_data(examples) if is_keys else examples))
    out = cuda.device_array(len(examples), f32)
    launch = globals()[name][-(-len(examples) // BLOCK), BLOCK]

    def call():
        launch(given, out)
        cuda.synchronize()
        return out

    return call
