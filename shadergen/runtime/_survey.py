"""Lists the devices for `doctor`, which calls this in a worker as drivers can crash."""

from pathlib import Path
from typing import Any

from shadergen.base.errors import DeviceError
from shadergen.runtime._choice import DeviceChoice
from shadergen.runtime._device import Device, target_of
from shadergen.runtime._search import Search


def system_devices(toolchain: Path | None) -> int:
    with Search(toolchain) as search:
        return len(search.system())


def inspect_device(choice: DeviceChoice) -> dict[str, Any]:
    selector = choice.selector
    try:
        device = Device(selector, toolchain=choice.toolchain)
    except DeviceError as error:
        return {"selector": selector, "problem": str(error)}
    with device:
        target, subgroups = target_of(device), target_of(device).subgroups
        return {
            "selector": selector,
            "name": target.name,
            "kind": device._context.adapter.kind,
            "driver": target.driver,
            "vulkan": "{}.{}".format(*target.vulkan),
            "subgroup_sizes": [size for size in subgroups.sizes if size not in subgroups.misreported],
            "misreported_subgroup_sizes": subgroups.misreported,
            "fp64": "shaderFloat64" in target.features,
            "matrices": sorted({f"{m.m}x{m.n}x{m.k}" for m in target.matrices or ()}),
        }
