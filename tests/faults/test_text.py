"""A string that is formatted from traced values answers as Python's would, or refuses."""

import jax
import jax.numpy as jnp
import pytest

import autolist

KNOWN = [
    lambda text: text == "done",
    lambda text: text != "loss 1.0 later",
    lambda text: text == 3,
    lambda text: text[:4] == "loss",
    lambda text: text[1] == "o",
    lambda text: text[-3:] + text[-1] == "noww",
    lambda text: "oss" in text,
    lambda text: bool(text),
    lambda text: text.startswith(("gain", "lo")),
    lambda text: text.startswith("gain") or text.endswith("then"),
    lambda text: text in ("a", "b"),
]
UNKNOWN = [
    lambda text: text == "loss 1.0 now",
    lambda text: "1.0" in text,
    lambda text: text[5] == "1",
    lambda text: text.startswith("loss 1"),
    lambda text: text.find("now"),
    lambda text: text[5:8].isdigit(),
    lambda text: len(text),
    lambda text: text < "m",
]


def asking(question):
    return lambda x: x + question(f"loss {x} now")


@pytest.mark.parametrize("question", KNOWN)
def test_what_the_known_parts_settle_is_answered(question):
    assert jax.jit(autolist.convert(asking(question)))(1.0) == asking(question)(1.0)


@pytest.mark.parametrize("question", UNKNOWN)
def test_what_depends_on_the_value_is_refused(question):
    with pytest.raises(
        autolist.ConversionError, match=r"test_text.py:\d+: .*Python needs a string"
    ):
        jax.jit(autolist.convert(asking(question)))(1.0)


def test_a_string_made_from_it_is_printed_with_the_value(capsys):
    def report(xs):
        for x in xs:
            print(f"x={x:.2f}".upper().replace(".", ",")[1:].rjust(8) * 2)

    report(xs := jnp.arange(12.0))
    expected = capsys.readouterr().out
    jax.jit(autolist.convert(report, strict=True))(xs)
    jax.effects_barrier()
    assert capsys.readouterr().out == expected
