"""Calls, branches and loops. Every call is inlined."""

import contextlib
from collections.abc import Iterator, Sequence

from fa_ci.worker.executors.reports import FactKind
from fa_ci.worker.executors.source import ir, variables
from fa_ci.worker.executors.source.code import Code, Label
from fa_ci.worker.executors.source.pointers import Pointer, Value
from fa_ci.worker.executors.source.tiles import Tile
from fa_ci.worker.executors.source.walker import Rule, Walker


def reachable(region: Sequence[ir.Block]) -> list[ir.Block]:
    """Return the blocks that can run, each before those that it leads to."""
    by_label, finished = {block.label: block for block in region}, []

    def visit(block: ir.Block) -> None:
        if block not in finished:
            for label in reversed(block.operations[-1].successors):
                visit(by_label[label])
            finished.append(block)

    visit(region[0])
    return finished[::-1]


def inline(walker: Walker, function: ir.Operation, arguments: Sequence[Value]) -> list[Value]:
    """A function has more than one block if it returns early."""
    code, blocks = walker.code, reachable(function.regions[0])
    if len(blocks) == 1:
        return walker.walk(blocks[0], arguments)
    labels, end = {block.label: Label() for block in blocks}, Label()
    received = {block.label: _new_variables(walker, block.arguments) for block in blocks[1:]}
    results = _new_variables(walker, blocks[-1].operations[-1].operands)
    for block in blocks:
        code.put_label(labels[block.label])
        given, last = walker.walk(block, received.get(block.label, arguments)), block.operations[-1]
        if not last.successors:
            walker.assign(results, given)
            code.jump(end)
            continue
        *if_true, otherwise = last.successors
        if if_true:
            count, skip = len(received[if_true[0]]), Label()
            _branch(walker, last, given[0], skip)
            walker.assign(received[if_true[0]], given[1 : 1 + count])
            code.jump(labels[if_true[0]])
            code.put_label(skip)
            given = given[1 + count :]
        walker.assign(received[otherwise], given)
        code.jump(labels[otherwise])
    code.put_label(end)
    return results


def _new_variables(walker: Walker, like: Sequence[ir.Value]) -> list[Value]:
    return [variables.new(walker.numbers, each.type) for each in like]


def _check_decision(code: Code, tile: Tile, kind: FactKind) -> None:
    code.emit("nothing", None, [tile], options=[0, kind], follow="follow_decision", has_effect=True)


def _branch(walker: Walker, operation: ir.Operation, condition: Value, if_false: Label) -> None:
    assert isinstance(condition, Tile)
    code, outer_place = walker.code, walker.code.place
    code.place = walker.place_of(operation) or outer_place
    _check_decision(code, condition, FactKind.POISON_IN_BRANCH)
    code.jump(if_false, unless=condition)
    code.place = outer_place


def _call(walker: Walker, operation: ir.Operation, *arguments: Value) -> list[Value]:
    return inline(walker, walker.module.functions[operation.text("callee")], arguments)


def _if(walker: Walker, operation: ir.Operation, condition: Tile) -> list[Value]:
    code, results, otherwise, end = walker.code, _new_variables(walker, operation.results), Label(), Label()
    (then_block,), else_blocks = operation.regions
    _branch(walker, operation, condition, otherwise)
    walker.assign(results, walker.walk(then_block))
    code.jump(end)
    code.put_label(otherwise)
    if else_blocks:
        walker.assign(results, walker.walk(else_blocks[0]))
    code.put_label(end)
    return results


@contextlib.contextmanager
def counting(code: Code, start: Tile, end: Tile, step: Tile) -> Iterator[Tile]:
    """Put a loop around the instructions of the block, and give its index."""
    index, done = code.copied(start), Label()
    top = code.put_label(Label())
    code.jump(done, unless=code.compare("less", index, end))
    yield index
    code.copy(index, code.compute("add", index, step))
    code.jump(top)
    code.put_label(done)


def _for(walker: Walker, operation: ir.Operation, start: Tile, end: Tile, step: Tile, *initial: Value) -> list[Value]:
    code, body = walker.code, operation.regions[0][0]
    for bound in (start, end, step):
        _check_decision(code, bound, FactKind.POISON_IN_LOOP)
    carried: list[Value] = []
    first: list[Value] = []
    for value, before, after in zip(initial, body.arguments[1:], body.operations[-1].operands, strict=True):
        if isinstance(value, Pointer) and _moves_evenly(before, after):
            first.append(pointer := value.arranged(code))
            carried.append(variables.with_the_offsets_of(pointer))
        else:
            first.append(value)
            carried.append(variables.new(walker.numbers, before.type))
    walker.assign(carried, first)
    with counting(code, start, end, step) as index:
        walker.indices.note_loop(index, (start, end, step))
        walker.loop_depth += 1
        walker.assign(carried, walker.walk(body, [index, *carried]))
        walker.loop_depth -= 1
    return carried


def _moves_evenly(before: ir.Value, after: ir.Value) -> bool:
    """Say whether a loop adds the same number to each of a tile of pointers."""
    while after is not before:
        if after.source is None or after.source.name != "tt.addptr":
            return False
        after, steps = after.source.operands
        if steps.type.shape and (steps.source is None or steps.source.name not in ("tt.splat", "arith.constant")):
            return False
    return True


def _while(walker: Walker, operation: ir.Operation, *initial: Value) -> list[Value]:
    code, (test,), (body,) = walker.code, *operation.regions
    carried, done = _new_variables(walker, test.arguments), Label()
    walker.assign(carried, initial)
    code.emit("start_polling", has_effect=True)
    top = code.put_label(Label())
    walker.while_depth += 1
    walker.can_loop_forever = True
    condition, *passed = walker.walk(test, carried)
    _branch(walker, operation, condition, done)
    walker.assign(carried, walker.walk(body, passed))
    walker.while_depth -= 1
    code.jump(top)
    code.put_label(done)
    return passed


RULES: dict[str, Rule] = {"tt.call": _call, "scf.if": _if, "scf.for": _for, "scf.while": _while}
