"""A physical device: what it offers, in the form that profiles also take."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from shadergen.manifest import Matrix
from shadergen.targets._target import Limits, Target, describe, is_core

if TYPE_CHECKING:
    from shadergen.runtime._instance import Instance

NEWEST_VULKAN = (1, 3)  # all that the `vulkan` package declares

_EXTENSIONS: dict[str, list[str] | None] = json.loads(Path(__file__).with_name("extensions.json").read_bytes())
_CORE_FEATURES = ("shaderFloat64", "shaderInt64", "shaderInt16")
_SUBGROUP_OPERATIONS = ("BASIC", "VOTE", "ARITHMETIC", "BALLOT", "SHUFFLE", "SHUFFLE_RELATIVE", "CLUSTERED", "QUAD")
_COMPONENT_TYPES = dict(enumerate(["f16", "f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]))
_KINDS = {1: "integrated", 2: "discrete", 3: "virtual", 4: "software"}


class Adapter:
    def __init__(self, instance: "Instance", handle: Any) -> None:
        self.instance, self.handle, self.vk = instance, handle, instance.vk
        vk, lib = self.vk, self.vk.lib
        self.properties = vk.new("PhysicalDeviceProperties")
        lib.vkGetPhysicalDeviceProperties(handle, self.properties)
        self.name = vk.text(self.properties.deviceName)
        self.kind = _KINDS.get(self.properties.deviceType, "other")
        self.vulkan = min((1, self.properties.apiVersion >> 12 & 0x3FF), NEWEST_VULKAN)
        families = vk.enumerate("QueueFamilyProperties", lib.vkGetPhysicalDeviceQueueFamilyProperties, handle)
        computing = [i for i, family in enumerate(families) if family.queueFlags & vk.QUEUE_COMPUTE_BIT]
        self.usable = bool(computing) and self.vulkan >= (1, 1)
        self.queue_family = computing[0] if computing else 0
        self.timestamp_bits: int = families[self.queue_family].timestampValidBits if computing else 0

    def extensions(self) -> list[str]:
        """Those to enable: each that shaders can use, and that the device has but not in core."""
        vk = self.vk
        offered = vk.enumerate("ExtensionProperties", vk.lib.vkEnumerateDeviceExtensionProperties, self.handle, vk.NULL)
        names = {vk.text(extension.extensionName) for extension in offered}
        wanted = (*_EXTENSIONS, "VK_KHR_portability_subset")
        return [name for name in wanted if name in names and not is_core(name, self.vulkan)]

    def features(self, extensions: list[str]) -> tuple[list[Any], dict[str, bool]]:
        """The chain of structs that enables every shader feature, and the same by name. No robust access."""
        vk = self.vk
        chain = [vk.new("PhysicalDeviceFeatures2")]
        for name, struct in _EXTENSIONS.items():
            if struct and self._has(name, extensions):
                chain.append(vk.new(struct[0][2:], sType=getattr(vk, struct[1][3:])))
                chain[-2].pNext = chain[-1]
        vk.lib.vkGetPhysicalDeviceFeatures2(self.handle, chain[0])
        flags = {name: bool(getattr(chain[0].features, name)) for name in _CORE_FEATURES}
        chain[0].features = vk.new("PhysicalDeviceFeatures", **flags)[0]
        for link in chain[1:]:
            for name in set(dir(link)) - {"sType", "pNext"}:
                if "Robust" in name:
                    setattr(link, name, False)
                flags[name] = bool(getattr(link, name))
        return chain, flags

    def target(self, extensions: list[str], features: dict[str, bool]) -> Target:
        vk = self.vk
        subgroup = self._query("SubgroupProperties")
        properties = {name: getattr(self.properties.limits, name) for name in Limits.__struct_fields__}
        properties = {name: v if isinstance(v, int) else list(v) for name, v in properties.items()}
        properties |= {
            "vendorID": self.properties.vendorID,
            "subgroupSize": subgroup.subgroupSize,
            "subgroupSupportedStages": self._stages(subgroup.supportedStages),
            "subgroupSupportedOperations": [
                name for bit, name in enumerate(_SUBGROUP_OPERATIONS) if subgroup.supportedOperations >> bit & 1
            ],
        }
        if self._has("VK_EXT_subgroup_size_control", extensions):
            control = self._query("SubgroupSizeControlProperties")
            properties |= {name: getattr(control, name) for name in dir(control) if name[0] == "m"}
            properties["requiredSubgroupSizeStages"] = self._stages(control.requiredSubgroupSizeStages)
        if self._has("VK_KHR_shader_float_controls", extensions):
            floats = self._query("FloatControlsProperties")
            properties |= {name: bool(getattr(floats, name)) for name in dir(floats) if name.startswith("shader")}
        driver = str(self.properties.driverVersion)
        if self._has("VK_KHR_driver_properties", extensions):
            named = self._query("DriverProperties")
            driver = f"{vk.text(named.driverName)} {vk.text(named.driverInfo)}"
        target = describe(self.name, self.vulkan, features, extensions, properties)
        matrices = self._matrices() if features.get("cooperativeMatrix") else ()
        return msgspec.structs.replace(target, matrices=frozenset(matrices), driver=driver)

    def _has(self, extension: str, enabled: list[str]) -> bool:
        return extension in enabled or is_core(extension, self.vulkan)

    def _stages(self, flags: int) -> list[str]:
        return ["COMPUTE"] if flags & self.vk.SHADER_STAGE_COMPUTE_BIT else []

    def _query(self, struct: str) -> Any:
        found = self.vk.new(f"PhysicalDevice{struct}")
        self.vk.lib.vkGetPhysicalDeviceProperties2(self.handle, self.vk.new("PhysicalDeviceProperties2", pNext=found))
        return found

    def _matrices(self) -> list[Matrix]:
        vk = self.vk
        query = vk.extension_function(self.instance.handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
        offered, matrices = vk.enumerate("CooperativeMatrixPropertiesKHR", query, self.handle), []
        for m in offered:
            a, b, c, result = (_COMPONENT_TYPES.get(t, str(t)) for t in (m.AType, m.BType, m.CType, m.ResultType))
            if m.scope == vk.SCOPE_SUBGROUP_KHR:
                matrices.append(Matrix(m.MSize, m.NSize, m.KSize, a, b, c, result))
        return matrices
