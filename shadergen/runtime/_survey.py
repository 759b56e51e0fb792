"""Lists the devices for `doctor`, which calls this in a worker as drivers can crash."""

from typing import Any

from shadergen._errors import DeviceError
from shadergen.runtime._device import Device
from shadergen.runtime._instance import Search


def system_devices(_: None) -> int:
    with Search() as search:
        return len(search.system())


def inspect_device(selector: str) -> dict[str, Any]:
    try:
        device = Device(selector)
    except DeviceError as error:
        return {"selector": selector, "problem": str(error)}
    with device:
        target, subgroups = device._target, device._target.subgroups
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
