"""Converts between the package's public types and those that the NumPy engine works with."""

import re
from dataclasses import replace

import msgspec
import numpy as np

from shadergen import findings
from shadergen.emulator._errors import unsupported
from shadergen.emulator._events import STORED, Fault
from shadergen.emulator._machine import UNWRITTEN_INPUTS, UNWRITTEN_LOCAL
from shadergen.emulator._memory import Shadowed
from shadergen.emulator._program import decoded
from shadergen.emulator._resources import Dispatch, Resource, Sampler, Storage
from shadergen.findings import Finding, Place, Reached

_CAUSES = {
    UNWRITTEN_LOCAL: findings.UNWRITTEN_LOCAL,
    UNWRITTEN_INPUTS[0]: findings.UNWRITTEN_BUFFER,
    UNWRITTEN_INPUTS[1]: findings.UNWRITTEN_TEXEL,
}


class Adapter:
    def __init__(self, dispatch: Dispatch) -> None:
        module = decoded(dispatch.spirv).module
        if any(dispatch.base) or (dispatch.entry and len(module.by_op["OpEntryPoint"]) > 1):
            raise unsupported("a dispatch base, or a choice among entry points")
        self.storages, self._blank = dict[Storage, Shadowed](), set[str]()
        for r in dispatch.resources():
            plain, axes = Sampler(), len(r.extent)
            s = r.sampler if r.sampler and module.functions["OpImageSampleExplicitLod"] else plain
            if r.swizzle != "rgba" or s.address_modes[:axes] != plain.address_modes[:axes]:
                raise unsupported(f"the swizzle or the sampler of {r.name}")
            if replace(s, address_modes=plain.address_modes, border=plain.border) != plain:
                raise unsupported(f"the sampler of {r.name}")
            defined = r.storage.defined
            if r.storage not in self.storages:
                is_whole = defined is None or defined.min(initial=0xFF) == 0xFF
                self.storages[r.storage] = Shadowed(r.storage.data, None if defined is None or is_whole else ~defined)
            if not r.may_stay_unwritten or (defined is not None and not defined[r.offset :][: r.size].any()):
                self._blank.add(r.name)

    def write_back(self) -> None:
        for storage, shadowed in self.storages.items():
            if shadowed.undefined is not None:
                storage.defined = np.invert(shadowed.undefined, out=storage.defined)

    def finding(self, fault: Fault) -> Finding:
        role = fault.other_role
        reached: Reached | None = None
        if fault.kind == "undefined" and role:
            reached = "stored" if role == STORED else "address" if role.endswith("an address") else "branch"
        other = None if fault.other_site is None else Place(role, fault.other_site)
        cause = _CAUSES.get(fault.cause) or re.sub(r"\W+", "_", fault.cause)
        found = Finding(fault.kind, fault.message, fault.site, fault.severity, fault.names, cause, reached, other)
        # Hosts pad their tensors, and compute on the padding too. A buffer that is all unwritten is no padding.
        if fault.cause not in UNWRITTEN_INPUTS or fault.names[0] in self._blank or reached == "address":
            return found
        message = f"{fault.message}; that is harmless if it is padding"
        return msgspec.structs.replace(found, severity="warning", message=message)


def first_resource(dispatch: Dispatch, slot: tuple[int, int]) -> Resource | None:
    return next((r for r in dispatch.bindings.get(slot, ()) if isinstance(r, Resource)), None)
