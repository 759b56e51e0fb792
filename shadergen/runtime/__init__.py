"""A thin Vulkan layer that runs the kernels of a manifest. docs/runtime.md is its manual.

`__all__` lists the public API. The other names are for shadergen's own packages.
"""

from typing import TYPE_CHECKING

from shadergen.base.lazy import on_first_use
from shadergen.runtime._buffer import Buffer
from shadergen.runtime._device import Device
from shadergen.runtime._image import Image
from shadergen.runtime._kernel import Kernel
from shadergen.runtime._library import Library, load
from shadergen.runtime._sequence import Sequence

if TYPE_CHECKING:
    from shadergen.runtime._arguments import (
        Addressed as Addressed,
        Call as Call,
        Signature as Signature,
        element_types as element_types,
        unrunnable as unrunnable,
        uses_addresses as uses_addresses,
    )
    from shadergen.runtime._arrays import as_array as as_array, image_layout as image_layout
    from shadergen.runtime._blocks import (
        dtype_fields as dtype_fields,
        fields as fields,
        occupied as occupied,
        pack as pack,
    )
    from shadergen.runtime._buffer import whole_words as whole_words
    from shadergen.runtime._choice import DeviceChoice as DeviceChoice
    from shadergen.runtime._constants import (
        Specialization as Specialization,
        constant_keys as constant_keys,
        specialize as specialize,
    )
    from shadergen.runtime._device import is_software as is_software, target_of as target_of
    from shadergen.runtime._image import CannotHold as CannotHold
    from shadergen.runtime._kernel import launch as launch, range_limit as range_limit
    from shadergen.runtime._pipeline import pinned_width as pinned_width
    from shadergen.runtime._statistics import compile_only as compile_only, compiler_target as compiler_target
    from shadergen.runtime._survey import inspect_device as inspect_device, system_devices as system_devices
    from shadergen.runtime._vulkan import EMULATED as EMULATED
else:
    __getattr__ = on_first_use(__name__)

__all__ = ["Buffer", "Device", "Image", "Kernel", "Library", "Sequence", "load"]
