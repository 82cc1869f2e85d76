"""Turns a converted loop into a TensorFlow Lite model, and runs it in LiteRT.

Needs the `tensorflow` extra. The model holds only LiteRT's built-in operations.
"""

import jax.numpy as jnp
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from jax.experimental import jax2tf

import autolist
from autolist import list_ops


def smooth(samples):
    averages = [samples[0]]
    for sample in samples[1:]:
        averages.append(0.9 * averages[-1] + 0.1 * sample)
    return jnp.stack(averages)


def replace_second_row(rows, row):
    handle = list_ops.tensor_list_from_tensor(rows, row.shape)
    return list_ops.tensor_list_stack(list_ops.tensor_list_set_item(handle, 1, row), rows.dtype)


def to_model(fn, *args):
    """The bytes of a .tflite file that computes `fn` on arguments like `args`."""
    # A run-time check calls back into Python, which a model cannot do.
    converted = jax2tf.convert(autolist.convert(fn, checks=False), with_gradient=False)
    function = tf.function(converted, autograph=False)
    concrete = function.get_concrete_function(*(tf.TensorSpec(x.shape, x.dtype) for x in args))
    return tf.lite.TFLiteConverter.from_concrete_functions([concrete], function).convert()


def run_model(model, *args):
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    inputs = sorted(interpreter.get_input_details(), key=lambda details: details["name"])
    for details, value in zip(inputs, args, strict=True):
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    (output,) = interpreter.get_output_details()
    return interpreter.get_tensor(output["index"])


def main():
    samples = np.random.default_rng(0).standard_normal((200, 3), np.float32)
    for fn, args in ((smooth, (samples,)), (replace_second_row, (samples[:4], samples[-1]))):
        model = to_model(fn, *args)
        got, want = run_model(model, *args), fn(*args)
        np.testing.assert_allclose(got, want, atol=1e-5, strict=True)
        print(f"{fn.__name__}: a model of {len(model):,} bytes gives Python's answer in LiteRT")


if __name__ == "__main__":
    main()
