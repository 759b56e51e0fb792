"""A physical device: what it offers, in the form that profiles also take."""

import re
from typing import Any

import msgspec

from shadergen.manifest import Matrix
from shadergen.runtime._vulkan import Instance
from shadergen.targets import (
    COMPONENT_TYPES,
    FEATURES,
    NEWEST_VULKAN,
    STAGES,
    SUBGROUP_OPERATIONS,
    Limits,
    Target,
    describe,
    is_core,
)

# These slow every kernel down, or are for debuggers and for several devices at once.
_LEFT_OFF = re.compile("^robust|CaptureReplay|MultiDevice|protectedMemory")
_KINDS = {1: "integrated", 2: "discrete", 3: "virtual", 4: "software"}
_PORTABILITY = "VK_KHR_portability_subset"
_CORE_COUNTS = {  # for each extension that tells one, its struct and member
    "VK_NV_shader_sm_builtins": ("ShaderSMBuiltinsPropertiesNV", "shaderSMCount"),
    "VK_AMD_shader_core_properties2": ("ShaderCoreProperties2AMD", "activeComputeUnitCount"),
    "VK_ARM_shader_core_builtins": ("ShaderCoreBuiltinsPropertiesARM", "shaderCoreCount"),
}


def to_enable(extensions: list[str]) -> list[str]:
    """Those for graphics and ray tracing are reported, but stay off."""
    return [name for name in extensions if name == _PORTABILITY or FEATURES[name][0]]


class Features:
    """A chain of feature structs, as the device has filled them in."""

    def __init__(self, adapter: "Adapter", structs: dict[int, str]) -> None:
        vk, ffi = adapter.vk, adapter.vk.ffi
        self.chain = vk.new("PhysicalDeviceFeatures2")
        self._memory = [vk.array("uint64_t", 2 + len(members)) for members in structs.values()]
        core = [name for name, _ in ffi.typeof("VkPhysicalDeviceFeatures").fields]
        self._flags = [(core, ffi.cast("VkBool32 *", ffi.addressof(self.chain, "features")))]
        for (type, members), memory in zip(structs.items(), self._memory, strict=True):
            header = ffi.cast("VkBaseOutStructure *", memory)
            header.sType, header.pNext = type, ffi.cast("VkBaseOutStructure *", self.chain.pNext)
            self.chain.pNext = header
            self._flags.append((members.split(), ffi.cast("VkBool32 *", header + 1)))
        vk.lib.vkGetPhysicalDeviceFeatures2(adapter.handle, self.chain)

    def by_name(self) -> dict[str, bool]:
        found: dict[str, bool] = {}
        for names, flags in self._flags:
            found |= {name: bool(flags[n] or found.get(name)) for n, name in enumerate(names)}
        return found

    def leave_off_costly(self, *, robust: bool) -> None:
        for names, flags in self._flags:
            for n, name in enumerate(names):
                if _LEFT_OFF.search(name) and not (robust and name == "robustBufferAccess"):
                    flags[n] = False


class Adapter:
    def __init__(self, instance: Instance, handle: Any) -> None:
        self.instance, self.handle, self.vk = instance, handle, instance.vk
        vk, lib = self.vk, self.vk.lib
        self.properties = vk.new("PhysicalDeviceProperties")
        lib.vkGetPhysicalDeviceProperties(handle, self.properties)
        self.name = vk.text(self.properties.deviceName)
        self.kind = _KINDS.get(self.properties.deviceType, "other")
        self.vulkan = min((1, self.properties.apiVersion >> 12 & 0x3FF), NEWEST_VULKAN)
        families = vk.enumerate("QueueFamilyProperties", lib.vkGetPhysicalDeviceQueueFamilyProperties, handle)
        computing = [i for i, family in enumerate(families) if family.queueFlags & vk.QUEUE_COMPUTE_BIT]
        # On a queue that also draws, an NVIDIA GPU runs kernels that use much shared memory up to a quarter slower.
        computing.sort(
            key=lambda i: (not families[i].timestampValidBits, families[i].queueFlags & vk.QUEUE_GRAPHICS_BIT)
        )
        self.usable = bool(computing) and self.vulkan >= (1, 1)
        self.queue_family = computing[0] if computing else 0
        self.timestamp_bits: int = families[self.queue_family].timestampValidBits if computing else 0

    def extensions(self) -> list[str]:
        """Those that shaders can need, and that the device has but not in core."""
        names = self._offered_extensions()
        return [name for name in (*FEATURES, _PORTABILITY) if name in names and not is_core(name, self.vulkan)]

    def features(self, extensions: list[str]) -> "Features":
        """The features of the device's version, and of these extensions."""
        if self.vulkan >= (1, 2):
            core = ["1.2", "1.3"][: self.vulkan[1] - 1]
        else:
            core = [name for name in FEATURES if is_core(name, self.vulkan)]
        structs = dict(struct for name in (*core, *extensions) for struct in FEATURES.get(name, (True, []))[1])
        return Features(self, structs)

    def target(self, extensions: list[str], features: dict[str, bool]) -> Target:
        vk = self.vk
        subgroup = self._query("SubgroupProperties")
        limits = [self.properties.limits]
        if "VK_EXT_mesh_shader" in extensions:
            limits.append(self._query("MeshShaderPropertiesEXT"))
        properties = {
            n: getattr(struct, n) for struct in limits for n in Limits.__struct_fields__ if hasattr(struct, n)
        }
        properties = {name: v if isinstance(v, int) else list(v) for name, v in properties.items()}
        properties |= {
            "vendorID": self.properties.vendorID,
            "subgroupSize": subgroup.subgroupSize,
            "subgroupQuadOperationsInAllStages": bool(subgroup.quadOperationsInAllStages),
            "subgroupSupportedStages": self._stages(subgroup.supportedStages),
            "subgroupSupportedOperations": [
                name for bit, name in enumerate(SUBGROUP_OPERATIONS) if subgroup.supportedOperations >> bit & 1
            ],
        }
        if self._has("VK_EXT_subgroup_size_control", extensions):
            control = self._query("SubgroupSizeControlProperties")
            properties |= {name: getattr(control, name) for name in dir(control) if name.startswith(("min", "max"))}
            properties["requiredSubgroupSizeStages"] = self._stages(control.requiredSubgroupSizeStages)
        if self._has("VK_KHR_shader_float_controls", extensions):
            floats = self._query("FloatControlsProperties")
            properties |= {name: bool(getattr(floats, name)) for name in dir(floats) if name.startswith("shader")}
        for extension in _CORE_COUNTS.keys() & self._offered_extensions():
            struct, member = _CORE_COUNTS[extension]
            properties[member] = getattr(self._query(struct), member)
        driver = str(self.properties.driverVersion)
        if self._has("VK_KHR_driver_properties", extensions):
            named = self._query("DriverProperties")
            driver = f"{vk.text(named.driverName)} {vk.text(named.driverInfo)}"
        target = describe(self.name, self.vulkan, features, extensions, properties)
        matrices = self._matrices() if features.get("cooperativeMatrix") else ()
        return msgspec.structs.replace(target, matrices=frozenset(matrices), driver=driver, stated=None)

    def max_buffer_bytes(self) -> int:
        limit = int(self._query("Maintenance3Properties").maxMemoryAllocationSize)
        if self._has("VK_KHR_maintenance4", self.extensions()):
            return min(limit, int(self._query("Maintenance4Properties").maxBufferSize))
        return limit

    def _offered_extensions(self) -> set[str]:
        vk = self.vk
        offered = vk.enumerate("ExtensionProperties", vk.lib.vkEnumerateDeviceExtensionProperties, self.handle, vk.NULL)
        return {vk.text(extension.extensionName) for extension in offered}

    def _has(self, extension: str, enabled: list[str]) -> bool:
        return extension in enabled or is_core(extension, self.vulkan)

    def _stages(self, flags: int) -> list[str]:
        return [name for bit, name in enumerate(STAGES) if flags >> bit & 1]

    def _query(self, struct: str) -> Any:
        found = self.vk.new(f"PhysicalDevice{struct}")
        self.vk.lib.vkGetPhysicalDeviceProperties2(self.handle, self.vk.new("PhysicalDeviceProperties2", pNext=found))
        return found

    def _matrices(self) -> list[Matrix]:
        vk = self.vk
        query = vk.extension_function(self.instance.handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
        offered, matrices = vk.enumerate("CooperativeMatrixPropertiesKHR", query, self.handle), []
        for m in offered:
            a, b, c, result = (COMPONENT_TYPES.get(t, str(t)) for t in (m.AType, m.BType, m.CType, m.ResultType))
            if m.scope == vk.SCOPE_SUBGROUP_KHR:
                matrices.append(Matrix(m.MSize, m.NSize, m.KSize, a, b, c, result))
        return matrices
