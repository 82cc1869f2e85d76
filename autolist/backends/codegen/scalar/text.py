"""Scalar code as the text of an LLVM function."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from autolist.backends.codegen.scalar import intervals
from autolist.backends.codegen.scalar.builder import Builder, param
from autolist.backends.codegen.scalar.code import (
    FLOATS,
    Allocation,
    Code,
    Fork,
    Guard,
    Sharing,
    Store,
    Value,
    While,
    bare,
    made_in,
    operands,
    used_by,
    walk,
)

#: The function that runs `task(context, begin, end, thread)` over all the iterations of a loop.
SHARE = "@autolist_share"
_BEGIN, _END = param("i64"), param("i64")
_CASTS = frozenset("sext zext trunc sitofp uitofp fptosi fpext fptrunc bitcast".split())
_SUFFIXES = {"float": "f32", "double": "f64"}
#: Room for any one value in the context of a shared loop. A complex number needs the most.
_FIELD = "[2 x i64]"
_LIKELY = '!{!"branch_weights", i32 2000, i32 1}'


def function(
    name: str,
    code: Code,
    given: Sequence[Allocation],
    local: Sequence[Allocation],
    thread: Value | None = None,
) -> str:
    """A function that takes a pointer for each of `given`, of which no two written ones overlap.

    The `local` allocations are constants, or go on the stack. With a `thread`, it takes that
    number last, and is to be inlined into the GPU's entry point, where pointers are known to be
    global.
    """
    writer = _Writer({}, {memory: f"%m{k}" for k, memory in enumerate([*given, *local])}, {})
    for k, memory in enumerate(local):
        if memory.content is not None:
            writer.places[memory] = f"@c{k}"
            content, array = "\\" + memory.content.hex("\\"), f"[{memory.bytes} x i8]"
            writer.globals[f'@c{k} = private constant {array} c"{content}", align 32'] = None
    writer.on_stack = [memory for memory in local if memory.content is None]
    writer.allocate(writer.on_stack)
    writer.write(code)
    pointers = [f"ptr noalias {writer.places[memory]}" for memory in given]
    if thread is None:
        main = writer.defined(name, pointers)
    else:
        main = writer.defined(name, [*pointers, writer.typed(thread)], "alwaysinline")
    return "\n".join([*writer.globals, main, f"!0 = {_LIKELY}"])


class _Writer:
    """Writes one function. Those of a module have their globals and their names in common."""

    def __init__(
        self, globals: dict[str, None], places: dict[Allocation, str], names: dict[Value, str]
    ) -> None:
        self.globals, self.places, self.names = globals, places, names
        self.lines: list[str] = []
        self.on_stack: list[Allocation] = []
        self.count = 0
        self.label, self.on_failure = "entry", ""

    def defined(self, name: str, parameters: Sequence[str], inlining: str = "noinline") -> str:
        head = f"define internal void @{name}({', '.join(parameters)}) {inlining} nounwind {{"
        return "\n".join([head, "entry:", *self.lines, "ret void\n}"])

    def allocate(self, memories: Sequence[Allocation]) -> None:
        self.lines += [f"{self.places[x]} = alloca [{x.bytes} x i8], align 32" for x in memories]

    def fresh(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def name(self, value: Value) -> str:
        value = bare(value)
        if value.op == "const":
            is_float = value.type in FLOATS
            return f"0x{struct.pack('>d', value.number).hex()}" if is_float else str(value.number)
        if value not in self.names:
            self.names[value] = f"%v{len(self.names)}"
        return self.names[value]

    def typed(self, value: Value) -> str:
        return f"{value.type} {self.name(value)}"

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def temporary(self, expression: str) -> str:
        self.lines.append(f"{(name := self.fresh('%t'))} = {expression}")
        return name

    def address(self, memory: Allocation, index: Value) -> str:
        unit = "i8" if memory.type == "i1" else memory.type
        place = self.places[memory]
        return self.temporary(f"getelementptr inbounds {unit}, ptr {place}, {self.typed(index)}")

    def write(self, code: Code) -> None:
        for statement in code:
            if isinstance(statement, Value):
                if statement.op != "narrow":
                    expression = self.expression(statement)
                    self.lines.append(f"{self.name(statement)} = {expression}")
            elif isinstance(statement, Store) and statement.when is not None:
                plain = Store(statement.target, statement.index, statement.value)
                self.write_fork(Fork(statement.when, ([plain], []), ([], []), []))
            elif isinstance(statement, Store):
                value = self.typed(statement.value)
                if statement.value.type == "i1":
                    value = "i8 " + self.temporary(f"zext {value} to i8")
                address = self.address(statement.target, statement.index)
                self.lines.append(f"store {value}, ptr {address}")
            elif isinstance(statement, Guard):
                holds, label = self.typed(statement.condition), self.fresh("held")
                self.lines.append(f"br {holds}, label %{label}, label %{self.on_failure}, !prof !0")
                self.begin(label)
            elif isinstance(statement, While) and statement.sharing is not None:
                self.write_shared(statement, statement.sharing)
            elif isinstance(statement, While):
                self.write_loop(statement)
            else:
                self.write_fork(statement)

    def expression(self, value: Value) -> str:
        op, type, args = value.op, value.type, value.args
        if value.source is not None:
            address = self.address(value.source, args[0])
            if type == "i1":
                return f"icmp ne i8 {self.temporary(f'load i8, ptr {address}')}, 0"
            return f"load {type}, ptr {address}"
        if op == "pair":
            half = self.temporary(f"insertvalue {type} poison, {self.typed(args[0])}, 0")
            return f"insertvalue {type} {half}, {self.typed(args[1])}, 1"
        if op == "extractvalue":
            return f"extractvalue {self.typed(args[0])}, {value.detail}"
        if op == "opaque":
            return f'call i32 asm "", "=r,0"({self.typed(args[0])}) nounwind memory(none)'
        if op in _CASTS:
            return f"{op} {self.typed(args[0])} to {type}"
        if op in ("select", "fneg", "freeze"):
            return f"{op} {', '.join(map(self.typed, args))}"
        if op == "call":
            return f"call {type} @{self.declared(value)}({', '.join(map(self.typed, args))})"
        flags = value.detail
        if op in ("add", "sub", "mul") and type != "i1":
            # Knowing that an index cannot wrap lets LLVM vectorise its loop.
            flags = "nsw" if intervals.fits(intervals.unwrapped(op, *args), type) else ""
        return f"{op} {flags} {self.typed(args[0])}, {self.name(args[1])}"

    def declared(self, call: Value) -> str:
        name, types = call.detail, [arg.type for arg in call.args]
        if name.startswith("llvm."):
            overloads = dict.fromkeys([call.type, types[0]])
            name = ".".join([name, *(_SUFFIXES.get(type, type) for type in overloads)])
        elif call.type == "float":
            name += "f"
        pure = "nounwind willreturn memory(none)"
        self.globals[f"declare {call.type} @{name}({', '.join(types)}) {pure}"] = None
        return name

    def write_loop(self, loop: While) -> None:
        last = loop.body[-1] if loop.body else None
        if isinstance(last, Fork) and last.condition is None:
            self.write_guessing_loop(loop, last)
            return
        before = self.label
        head, body, latch, done = map(self.fresh, ("head", "body", "latch", "done"))
        self.lines.append(f"br label %{head}")
        self.begin(head)
        for state, init, after in zip(loop.params, loop.inits, loop.nexts, strict=True):
            self.merge(state, (init, before), (after, latch))
        self.write(loop.head)
        self.lines.append(f"br {self.typed(loop.condition)}, label %{body}, label %{done}")
        self.begin(body)
        self.write(loop.body)
        self.lines += [f"br label %{latch}", f"{latch}:", f"br label %{head}"]
        self.begin(done)

    def write_guessing_loop(self, loop: While, last: Fork) -> None:
        """A loop whose body ends on guards becomes two, and a failed guard leaves the inner one.

        LLVM then has a plain loop to work on, and can test before it what does not change.
        """
        before = self.label
        again, head, body, latch, slow, back, done = map(
            self.fresh, ("again", "head", "body", "latch", "slow", "back", "done")
        )
        fast_nexts, slow_nexts = (
            [dict(zip(last.results, given)).get(bare(x), x) for x in loop.nexts]
            for given in last.yields
        )
        starts = [param(state.type) for state in loop.params]
        self.lines.append(f"br label %{again}")
        self.begin(again)
        for start, init, after in zip(starts, loop.inits, slow_nexts, strict=True):
            self.merge(start, (init, before), (after, back))
        self.lines.append(f"br label %{head}")
        self.begin(head)
        for state, start, after in zip(loop.params, starts, fast_nexts, strict=True):
            self.merge(state, (start, again), (after, latch))
        self.write(loop.head)
        self.lines.append(f"br {self.typed(loop.condition)}, label %{body}, label %{done}")
        self.begin(body)
        self.write(loop.body[:-1])
        self.on_failure = slow
        self.write(last.sides[0])
        self.lines += [f"br label %{latch}", f"{latch}:", f"br label %{head}"]
        self.begin(slow)
        self.write(last.sides[1])
        self.lines += [f"br label %{back}", f"{back}:", f"br label %{again}"]
        self.begin(done)

    def write_shared(self, loop: While, sharing: Sharing) -> None:
        """The loop gets a function of its own, and finds what it needs in a context."""
        name, memories = self.fresh("part"), [x for x in used_by([loop]) if x.content is None]
        local = [x for x in memories if x in sharing.private and x in self.on_stack]
        given, values = [x for x in memories if x not in local], _from_outside(loop)
        fields = [("ptr", self.places[x]) for x in given] + [(x.type, self.name(x)) for x in values]
        self.lines.insert(0, f"%{name} = alloca [{len(fields)} x {_FIELD}]")
        task, arguments = _Writer(self.globals, self.places, self.names), []
        for k, (type, field) in enumerate(fields):
            place = self.temporary(f"getelementptr {_FIELD}, ptr %{name}, i64 {k}")
            self.lines.append(f"store {type} {field}, ptr {place}")
            place = task.temporary(f"getelementptr {_FIELD}, ptr %context, i64 {k}")
            found = task.temporary(f"load {type}, ptr {place}")
            if k < len(given) and given[k] in sharing.private:
                copy = f"[{given[k].padded_bytes} x i8]"
                found = task.temporary(f"getelementptr {copy}, ptr {found}, i64 %thread")
            arguments.append(f"{type} {found}")
        part = _Writer(self.globals, self.places, self.names)
        part.allocate(local)
        part.write_range(loop)
        bounds = [part.typed(x) for x in (_BEGIN, _END)]
        parameters = [f"{type}{' noalias' * (type == 'ptr')} {field}" for type, field in fields]
        task.lines.append(f"call void @{name}({', '.join([*arguments, *bounds])})")
        self.globals[part.defined(name, [*parameters, *bounds])] = None
        self.globals[task.defined(f"{name}_task", ["ptr %context", *bounds, "i64 %thread"])] = None
        self.globals[f"declare void {SHARE}(ptr, ptr, i64, i64) nounwind"] = None
        counts = f"i64 {sharing.trips}, i64 {sharing.threads}"
        self.lines.append(f"call void {SHARE}(ptr @{name}_task, ptr %{name}, {counts})")
        for counter, init in zip(loop.params, loop.inits, strict=True):
            self.lines.append(f"{self.name(counter)} = add {self.typed(init)}, {sharing.trips}")

    def write_range(self, loop: While) -> None:
        """The iterations from `_BEGIN` to `_END`."""
        b, counter = Builder(), loop.condition.args[0]
        inits = [b.op("add", b.cast("trunc", _BEGIN, x.type), x.number) for x in loop.inits]
        end = b.cast("trunc", _END, counter.type)
        with b.block() as head:
            test = b.compare("slt", counter, end)
        self.write([*b.code, While(loop.params, inits, head, test, loop.body, loop.nexts)])

    def write_fork(self, fork: Fork) -> None:
        *starts, done = map(self.fresh, ("first", "second", "joined"))
        if fork.condition is None:
            self.on_failure = starts[1]
            self.lines.append(f"br label %{starts[0]}")
        else:
            self.lines.append(
                f"br {self.typed(fork.condition)}, label %{starts[0]}, label %{starts[1]}"
            )
        ends = []
        for k, (start, side) in enumerate(zip(starts, fork.sides, strict=True)):
            self.begin(start)
            if k == fork.kept:
                self.lines.append('call void asm sideeffect "", ""()')
            self.write(side)
            self.lines.append(f"br label %{done}")
            ends.append(self.label)
        self.begin(done)
        for result, *values in zip(fork.results, *fork.yields, strict=True):
            self.merge(result, *zip(values, ends, strict=True))

    def merge(self, result: Value, *sources: tuple[Value, str]) -> None:
        edges = ", ".join(f"[{self.name(value)}, %{label}]" for value, label in sources)
        self.lines.append(f"{self.name(result)} = phi {result.type} {edges}")


def _from_outside(loop: While) -> list[Value]:
    """The values that the loop uses and does not make."""
    parts, made = list(walk([loop])), made_in([loop])
    used = dict.fromkeys(bare(value) for part in parts for value in operands(part))
    return [value for value in used if value not in made and value.op != "const"]
