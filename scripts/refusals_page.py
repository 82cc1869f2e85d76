"""Prints `docs/refusals.md`, from the catalogue that the errors quote."""

import re

from autolist import causes

HEAD = """\
# Refusals

When one of these is met inside a loop that can run in Python or unroll, the loop does that and
warns. Otherwise it is a `ConversionError`. Most arise only under a transformation. Either message
starts with your file and line, and `explain` shows it too.

The last two sections do not turn on whether a loop can be staged. What a transformed program meets
while it runs reaches you as JAX's run-time error, with the same message inside.

<!-- `make docs` writes this page from autolist/causes/. -->
"""


def page():
    lines = [HEAD]
    every = [cause for cause in vars(causes).values() if isinstance(cause, causes.Cause)]
    for topic in causes.Topic:
        lines += [
            f"## {topic.value}\n",
            "| the code | the message | what to do |",
            "| --- " * 3 + "|",
        ]
        for cause in (cause for cause in every if cause.topic is topic):
            row = f"| {cause.code} | {cause.reason} | {cause.remedy}. |"
            lines.append(re.sub(r"`?\{[\w:.,!]+\}`?", "…", row))
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
