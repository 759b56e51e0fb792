"""Finds the push constant from which an instruction's address comes. Several may point into one buffer."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache

from shadergen.emulator._resources import ADDRESS_STEP, Dispatch, Resource
from shadergen.spirv import Instruction, Module


def pushed_address(module: Module, site: int, dispatch: Dispatch, resource: Resource) -> str:
    """The member's name, or nothing if the address comes from elsewhere."""
    if not 0 <= site < len(module.body):
        return ""
    for index in _members_behind(module, site):
        if index < len(dispatch.push_members):
            member = dispatch.push_members[index]
            address = int.from_bytes(dispatch.push[member.offset :][:8], "little")
            is_wide = member.shape or member.type not in ("u32", "i32", "f32")
            if is_wide and dispatch.addressed.get(address // ADDRESS_STEP) is resource:
                return member.name
    return ""


@lru_cache(maxsize=256)
def _members_behind(module: Module, site: int) -> list[int]:
    """The members of the push-constant block that flow into the instruction's first operand, the nearest first."""
    blocks = {variable.result for variable in module.variables("PushConstant")}
    found, waiting = [], deque(module.body[site].ids[:1])
    seen, given = set(waiting), _given_values(module)
    while waiting:
        if not (i := module.definitions.get(id := waiting.popleft())):
            continue
        if (index := _member_read(module, i, blocks)) is not None:
            found.append(index)
        elif i.op != "OpFunction":
            sources = [source for source in (*i.ids, *given.get(id, ())) if source not in seen]
            seen.update(sources)
            waiting += sources
    return found


def _member_read(module: Module, i: Instruction, blocks: set[int]) -> int | None:
    if i.op.endswith("AccessChain") and i.args[0] in blocks and i.args[1:]:
        return (module.definitions[i.args[1]].args or (0,))[0]
    if i.op == "OpCompositeExtract" and (whole := module.definitions[i.args[0]]).op == "OpLoad":
        return i.args[1] if whole.args[0] in blocks else None
    return None


@lru_cache(maxsize=4)
def _given_values(module: Module) -> dict[int, list[int]]:
    """For each variable, parameter and call, the values that it may get."""
    given = defaultdict(list)
    for target, value in _assignments(module):
        while (i := module.definitions.get(target)) and i.op.endswith("AccessChain"):
            target = i.args[0]
        given[target].append(value)
    return given


def _assignments(module: Module) -> Iterator[tuple[int, int]]:
    parameters, results, function = defaultdict(list), defaultdict(list), 0
    for i in module.body:
        if i.op == "OpFunction":
            function = i.result
        elif i.op == "OpFunctionParameter":
            parameters[function].append(i.result)
        elif i.op == "OpReturnValue":
            results[function].append(i.args[0])
        elif i.op == "OpStore" and module.type_of(i.args[0]).storage in ("Function", "Private"):
            yield i.args[0], i.args[1]
    for call in module.body_by_op["OpFunctionCall"]:
        yield from zip(parameters[call.args[0]], call.args[1:], strict=False)
        yield from ((call.result, value) for value in results[call.args[0]])
