"""Gives a module's global variables their memory."""

from collections.abc import Container, Iterator

import numpy as np

from shadergen.base.errors import ArgumentError
from shadergen.emulator._adapt import Adapter, first_resource
from shadergen.emulator._lowering import LOWERERS, Lowering
from shadergen.emulator._machine import Machine
from shadergen.emulator._memory import Memory, Shadowed
from shadergen.emulator._pointers import Allocation, Pointer
from shadergen.emulator._private import PrivateMemory
from shadergen.emulator._resources import Dispatch, Resource
from shadergen.emulator._values import Value, dtype_of, parts
from shadergen.spirv import Instruction, enum_name


class Variables:
    """Resources last for the whole dispatch. Shared and private variables are made again for each batch."""

    def __init__(self, low: Lowering, dispatch: Dispatch, adapter: Adapter, *, track_unwritten: bool) -> None:
        self._low, self._track_unwritten = low, track_unwritten
        self._adapter = adapter
        module, written = low.module, low.program.written
        low.names = dict(zip(module.nameable_variables(), dispatch.variable_names, strict=False))
        low.names = {id: name for id, name in {**module.names, **low.names}.items() if name}
        self._used = [i for i in module.by_op["OpVariable"] if i.result in module.variable_users]
        self.memories: dict[Shadowed, Memory] = {}
        self.allocations: list[Allocation] = []
        self._lasting: dict[int, Value] = {}
        for i in self._used:
            decorations = module.decorations[i.result]
            if low.types[i.type].storage == "PushConstant":
                memory = Memory(Shadowed(np.frombuffer(dispatch.push, np.uint8)), writable=False)
                layout, members = low.pointee_layout(i.result), dispatch.push_members
                push = Allocation("the push constants", "push", memory, 0, memory.size, layout, members=members)
                self._lasting[i.result] = Pointer(push, 0)
            elif "Binding" in decorations:
                slot = decorations.get("DescriptorSet", (0,))[0], decorations["Binding"][0]
                if not (bound := first_resource(dispatch, slot)):
                    raise ArgumentError("nothing is bound to set {}, binding {}".format(*slot))
                allocation = self._allocation(bound, not written.isdisjoint({i.result, None}))
                self._apply_declaration(allocation, i)
                self._lasting[i.result] = (
                    allocation if allocation.kind == "image" else Pointer(allocation, allocation.start)
                )
        self.addressed = {n: self._allocation(resource, None in written) for n, resource in dispatch.addressed.items()}
        for allocation in self.addressed.values():  # an address does not say which block it points to
            allocation.coherent = any("Coherent" in found for found in module.member_decorations.values())

    def _allocation(self, resource: Resource, written: bool) -> Allocation:
        storage = self._adapter.storages[resource.storage]
        memory = self.memories.setdefault(storage, Memory(storage, writable=False))
        memory.writable |= written
        kind, start = "image" if resource.format else "buffer", resource.offset
        self.allocations.append(Allocation(resource.name, kind, memory, start, start + resource.size, None, resource))
        return self.allocations[-1]

    def _apply_declaration(self, allocation: Allocation, variable: Instruction) -> None:
        module = self._low.module
        allocation.coherent = _is_coherent(module.decorations[variable.result])
        if allocation.resource and allocation.kind == "buffer":
            block = module.types[module.types[variable.type].pointee]
            numbers = frozenset(range(len(block.parts)))
            coherent = {n for n in numbers if _is_coherent(module.member_decorations[block.id, n])}
            if coherent and not allocation.coherent:
                allocation.coherent, allocation.plain_members = True, numbers - coherent
            allocation.layout, allocation.is_block = self._low.pointee_layout(variable.result), True
            allocation.members = allocation.resource.members

    def of_class(self, storage: str) -> Iterator[Instruction]:
        return (i for i in self._used if self._low.types[i.type].storage == storage)

    def bind(self, m: Machine) -> None:
        low, registers = self._low, m.registers
        for id, value in self._lasting.items():
            registers[id] = value
        for i in self.of_class("Input"):
            name = enum_name("BuiltIn", low.module.decorations[i.result]["BuiltIn"][0])
            layout = low.pointee_layout(i.result)
            dtype = dtype_of(low.types[low.types[i.type].pointee])
            memory = PrivateMemory(m.batch, layout, [part.view(dtype) for part in parts(m.batch.builtin(name))])
            registers[i.result] = Pointer(Allocation(f"gl_{name}", "private", memory, 0, layout.extent, layout), 0)
        for i in self.of_class("Private"):
            registers[i.result] = LOWERERS["OpVariable"](low, i)(registers, m)
        shared = list(self.of_class("Workgroup"))
        blocks = [i for i in shared if low.rule(low.types[i.type]) == "decorated"]  # they overlay one another
        for group in filter(None, [blocks, *([i] for i in shared if i not in blocks)]):
            memory_of_group = self._shared_memory(m, group)
            for i in group:
                layout, name = low.pointee_layout(i.result), low.names.get(i.result, "a shared variable")
                allocation = Allocation(name, "shared", memory_of_group, 0, layout.extent, layout, is_block=i in blocks)
                registers[i.result] = Pointer(allocation, 0)

    def _shared_memory(self, m: Machine, variables: list[Instruction]) -> Memory:
        size = -(-max(self._low.pointee_layout(i.result).extent for i in variables) // 8) * 8
        data = np.zeros(size * len(m.batch.groups), np.uint8)
        unwritten = self._track_unwritten and all(len(i.args) == 1 for i in variables)
        m.shared.append(Memory(Shadowed(data, ~data if unwritten else None), len(m.batch.groups)))
        return m.shared[-1]


def _is_coherent(decorations: Container[str]) -> bool:
    return "Coherent" in decorations or "Volatile" in decorations
