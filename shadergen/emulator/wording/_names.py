"""Names the invocations, variables and elements of one dispatch."""

from collections.abc import Sequence
from functools import cached_property

from shadergen.emulator._bindings import Bindings, Bound
from shadergen.emulator._resources import Dispatch
from shadergen.emulator.translate import Program
from shadergen.emulator.wording._addresses import pushed_address
from shadergen.findings import NO_SITE
from shadergen.manifest import Member


def _coordinates(number: int, sizes: Sequence[int], base: Sequence[int] = (0, 0, 0)) -> str:
    found = []
    for size, first in zip(sizes, base, strict=False):
        number, own = divmod(number, size)
        found.append(str(first + own))
    return f"({', '.join(found)})"


class Names:
    def __init__(self, program: Program, dispatch: Dispatch, bindings: Bindings) -> None:
        self.program, self.dispatch, self.bindings = program, dispatch, bindings

    def invocation(self, lane: int) -> str:
        return f"invocation {_coordinates(lane, self.program.local_size)}"

    def who(self, group: int, lane: int) -> str:
        return f"{self.invocation(lane)} of workgroup {_coordinates(group, self.dispatch.groups, self.dispatch.base)}"

    @cached_property
    def _variables(self) -> dict[int, str]:
        return dict(zip(self.program.module.nameable_variables(), self.dispatch.variable_names, strict=False))

    def variable(self, id: int) -> str:
        """Empty if it has none."""
        return self._variables.get(id, self.program.module.variable_name(id))

    def bound(self, number: int) -> Bound:
        return self.bindings.bound[number if number < len(self.bindings.bound) else 0]

    def region(self, number: int, site: int = NO_SITE) -> str:
        """What the instruction at `site` calls it."""
        region, resource, _ = self.bound(number)
        if resource and region.kind == "addressed":
            return pushed_address(self.dispatch, site, resource) or resource.name
        if resource and resource.name:
            return self._alias(number)[0]
        if region.count is not None:
            given = self.dispatch.bindings[region.slot]
            name = next((getattr(found, "name", "") for found in given if found), "").partition("[")[0]
            return name or "set {}, binding {}".format(*region.slot)
        return self.variable(region.variable) or ("a shared variable" if region.kind == "shared" else "")

    def _alias(self, number: int) -> tuple[str, Sequence[Member]]:
        """Several blocks may be declared at one binding. Gives the name and the members of this region's."""
        region, resource, _ = self.bound(number)
        if not resource or not resource.alias_members or not region.layout:
            return (resource.name, resource.members) if resource else ("", ())
        name, offsets = self.variable(region.variable), [field.offset for field in region.layout.fields or ()]
        alike = [m for m in (resource.members, *resource.alias_members) if [member.offset for member in m] == offsets]
        members = next((m for m in alike if m and m[0].name == name), alike[0] if alike else ())
        return name if name and region.count is None else resource.name, members

    def size(self, number: int) -> int:
        region, resource, _ = self.bound(number)
        return resource.size if resource else region.layout.extent if region.kind == "shared" and region.layout else 0

    def element(self, number: int, offset: int, site: int = NO_SITE) -> str:
        """Names the scalar at an offset in a region, such as `tile[3][1]`."""
        region, resource, _ = self.bound(number)
        if resource and resource.format:
            return f"{resource.name} at texel {_coordinates(offset // resource.format.texel_bytes, resource.extent)}"
        if not (layout := region.layout):
            return f"byte {offset} of {self.region(number, site)}"
        steps: list[tuple[bool, int]] = []
        while layout.element or layout.fields:
            if layout.element:
                index, offset = divmod(offset, layout.stride or 1)
                steps, layout = [*steps, (False, index)], layout.element
            elif layout.fields:
                starts = [field.offset for field in layout.fields]
                index = starts.index(max((at for at in starts if at <= offset), default=starts[0]))
                steps, offset, layout = [*steps, (True, index)], offset - starts[index], layout.fields[index].layout
        return self.spelled(self.region(number), number, steps)

    def spelled(self, name: str, number: int, steps: Sequence[tuple[bool, int]]) -> str:
        """`steps` has, for each level, whether it picks a member, and the number of the member or element."""
        region, members = self.bound(number).region, self._alias(number)[1]
        for depth, (is_member, index) in enumerate(steps):
            if not is_member:
                name += f"[{index}]"
                continue
            member = members[index] if index < len(members) else None
            own, members = (member.name, member.members) if member else (f"member{index}", ())
            if depth == 0 and region.kind == "push":
                name = own
            elif not (depth == 0 and region.is_block and region.layout and len(region.layout.fields or ()) == 1):
                name += f".{own}"  # a block with one member goes by that member's name
        return name
