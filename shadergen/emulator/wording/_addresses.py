"""Finds the push constant from which an instruction's address comes. Several may point into one buffer."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache

from shadergen.emulator._resources import ADDRESS_STEP, Dispatch, Resource
from shadergen.emulator.translate import Source, decoded
from shadergen.spirv import Instruction, Module


def pushed_address(dispatch: Dispatch, site: int, resource: Resource) -> str:
    """The member's name, or nothing if the address comes from elsewhere."""
    source = decoded(dispatch.spirv)
    if not 0 <= site < len(source.module.body):
        return ""
    for index in _members_behind(source, site):
        if index < len(dispatch.push_members):
            member = dispatch.push_members[index]
            address = int.from_bytes(dispatch.push[member.offset :][:8], "little")
            is_wide = member.shape or member.type not in ("u32", "i32", "f32")
            if is_wide and dispatch.addressed.get(address // ADDRESS_STEP) is resource:
                return member.name
    return ""


@lru_cache(maxsize=256)
def _members_behind(source: Source, site: int) -> list[int]:
    """The members of the push-constant block that flow into the instruction's first operand, the nearest first."""
    module = source.module
    blocks = {variable.result for variable in module.variables("PushConstant")}
    found, waiting = [], deque(module.body[site].ids[:1])
    seen, given = set(waiting), _given_values(source)
    while waiting:
        if not (i := module.definitions.get(id := waiting.popleft())):
            continue
        if (index := _member_read(module, i, blocks)) is not None:
            found.append(index)
        elif i.op != "OpFunction":
            inputs = [other for other in (*i.ids, *given.get(id, ())) if other not in seen]
            seen.update(inputs)
            waiting += inputs
    return found


def _member_read(module: Module, i: Instruction, blocks: set[int]) -> int | None:
    if i.op.endswith("AccessChain") and i.args[0] in blocks and i.args[1:]:
        return (module.definitions[i.args[1]].args or (0,))[0]
    if i.op == "OpCompositeExtract" and (whole := module.definitions[i.args[0]]).op == "OpLoad":
        return i.args[1] if whole.args[0] in blocks else None
    return None


@lru_cache(maxsize=4)
def _given_values(source: Source) -> dict[int, list[int]]:
    """For each variable, parameter and call, the values that it may get."""
    given = defaultdict(list)
    for target, value in _assignments(source):
        while (i := source.module.definitions.get(target)) and i.op.endswith("AccessChain"):
            target = i.args[0]
        given[target].append(value)
    return given


def _assignments(source: Source) -> Iterator[tuple[int, int]]:
    for store in source.by_op["OpStore"]:
        if source.module.type_of(store.args[0]).storage in ("Function", "Private"):
            yield store.args[0], store.args[1]
    yield from ((parameter, argument) for argument, parameter in source.passed)
    for call in source.by_op["OpFunctionCall"]:
        ends = (block.body[-1] for block in source.functions[call.args[0]].blocks)
        yield from ((call.result, end.args[0]) for end in ends if end.op == "OpReturnValue")
