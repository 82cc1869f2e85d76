"""The workloads in TensorFlow's AutoGraph, with `TensorArray`s, compiled by XLA.

Its random numbers are not JAX's, so `diffusion` is left out. XLA needs a static size for each
`TensorArray`, so a list of unknown length comes back with its length, as in `lax`.
"""

import numpy as np
import tensorflow as tf

for gpu in tf.config.list_physical_devices("GPU"):
    tf.config.experimental.set_memory_growth(gpu, True)  # JAX needs the same device.


def ema(xs):
    level, out = tf.constant(0.0), tf.TensorArray(tf.float32, len(xs))
    for i in tf.range(len(xs)):
        level = 0.9 * level + 0.1 * xs[i]
        out = out.write(i, level)
    return out.stack()


def ode(y, steps):
    ys = tf.TensorArray(tf.float32, steps + 1).write(0, y)
    for i in tf.range(steps):
        y = y + 1e-4 * tf.sin(y)
        ys = ys.write(i + 1, y)
    return ys.stack()


def rnn(wx, wh, xs):
    h, hs = tf.zeros((1, len(wh))), tf.TensorArray(tf.float32, len(xs))
    for i in tf.range(len(xs)):
        h = tf.tanh(tf.gather(xs, i)[None] @ wx + h @ wh)
        hs = hs.write(i, h[0])
    return hs.stack()


def rows(w, xs):
    out = tf.TensorArray(tf.float32, len(xs))
    for i in tf.range(len(xs)):
        out = out.write(i, tf.nn.softmax(xs[i][None] @ w)[0])
    return out.stack()


def keep_positive(xs):
    kept, n = tf.TensorArray(tf.float32, len(xs), element_shape=()), 0
    for x in xs:
        if x > 0:
            kept = kept.write(n, x * x)
            n += 1
    return kept.stack(), n


def first_passage(xs):
    i, total = tf.constant(0), tf.constant(0.0)
    while (i < len(xs)) & (total <= 1_000_000):
        total += tf.abs(xs[i])
        i += 1
    return i - 1, total


def jacobi(a, b):
    x, norm, n = tf.zeros_like(b), tf.norm(b), 1
    residuals = tf.TensorArray(tf.float32, 4096).write(0, norm)
    while norm > 0.05:
        r = b - tf.linalg.matvec(a, x)
        x, norm = x + 0.01 * r, tf.norm(r)
        residuals = residuals.write(n, norm)
        n += 1
    return residuals.stack(), n


def monotonic_stack(xs):
    stack = tf.TensorArray(tf.float32, len(xs), clear_after_read=False, element_shape=())
    depths, n = tf.TensorArray(tf.int32, len(xs)), tf.constant(0)
    for i in tf.range(len(xs)):
        x = xs[i]
        while tf.logical_and(n > 0, stack.read(tf.maximum(n - 1, 0)) < x):
            n -= 1
        stack = stack.write(n, x)
        n += 1
        depths = depths.write(i, n)
    return depths.stack()


def time_warp(a, b):
    above = tf.concat([[0.0], tf.fill([len(b)], np.inf)], 0)
    cost = tf.TensorArray(tf.float32, len(a) + 1).write(0, above)
    for i in tf.range(len(a)):
        left = tf.constant(np.inf)
        row = tf.TensorArray(tf.float32, len(b) + 1).write(0, left)
        for j in tf.range(len(b)):
            left = tf.abs(a[i] - b[j]) + tf.minimum(tf.minimum(above[j], above[j + 1]), left)
            row = row.write(j + 1, left)
        above = tf.ensure_shape(row.stack(), above.shape)
        cost = cost.write(i + 1, above)
    return cost.stack()


def random_lags(y0, parents):
    ys = tf.TensorArray(tf.float32, len(parents) + 1, clear_after_read=False).write(0, y0)
    for i in tf.range(len(parents)):
        ys = ys.write(i + 1, tf.sin(ys.read(parents[i])))
    return ys.stack()


class Pushed:
    """A list that is only appended to. XLA differentiates a `TensorArray` in quadratic time."""

    def __init__(self, length, like):
        self.length, self.types = length, {"element_shape": like.shape, "element_dtype": like.dtype}

    def empty(self):
        return tf.raw_ops.EmptyTensorList(max_num_elements=self.length, **self.types)

    def push(self, handle, element):
        return tf.raw_ops.TensorListPushBack(input_handle=handle, tensor=element)

    def stack(self, handle):
        return tf.raw_ops.TensorListStack(
            input_handle=handle, num_elements=self.length, **self.types
        )


def ode_grad(y, steps):
    lists = Pushed(steps + 1, y)
    ys = lists.push(lists.empty(), y)
    for _ in tf.range(steps):
        y = y + 1e-4 * tf.sin(y)
        ys = lists.push(ys, y)
    return lists.stack(ys)


def rnn_grad(wx, wh, xs):
    h = tf.zeros((1, len(wh)))
    lists = Pushed(len(xs), h[0])
    hs = lists.empty()
    for i in tf.range(len(xs)):
        h = tf.tanh(tf.gather(xs, i)[None] @ wx + h @ wh)
        hs = lists.push(hs, h[0])
    return lists.stack(hs)


def call_for(work, args):
    fn = globals().get(work.name) or globals().get(work.plain.__name__)
    if fn is None:
        return None

    def gradient(*args):
        with tf.GradientTape() as tape:
            tape.watch(args[0])
            loss = tf.reduce_sum(fn(*args) ** 2)
        return tape.gradient(loss, args[0])

    compiled = tf.function(gradient if work.grad else fn, jit_compile=True)
    args = [arg if isinstance(arg, int) else tf.constant(np.asarray(arg)) for arg in args]

    def call():
        result = compiled(*args)
        tf.test.experimental.sync_devices()
        return result

    return call


tf.function(ema, jit_compile=True)(tf.zeros(2))  # The first compilation also loads the compiler.
