"""An image that stays on the device."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shadergen.arguments import DeviceImage, ImageFormat, as_array, image_layout, named_format
from shadergen.base.errors import ArgumentError, DeviceError
from shadergen.manifest import Binding
from shadergen.runtime._buffer import Buffer, uploaded
from shadergen.runtime._context import Context
from shadergen.runtime._memory import CannotHold, Memory, Region
from shadergen.runtime._stream import Stream
from shadergen.runtime._transfer import Transfer
from shadergen.runtime._vulkan import check


class Texture(Memory):
    """A VkImage of one mip level, always in the general layout."""

    def __init__(self, context: Context, format: ImageFormat, extent: tuple[int, ...]) -> None:
        super().__init__(context, "image")
        self.format, self.extent = format, extent
        vk, lib, device, axes = context.vk, context.vk.lib, context.handle, len(extent)
        if max(extent) > (limit := getattr(context.adapter.properties.limits, f"maxImageDimension{axes}D")):
            raise CannotHold(
                f"an image is {'x'.join(map(str, extent))}; the device's maxImageDimension{axes}D is {limit}"
            )
        offered = vk.new("FormatProperties")
        lib.vkGetPhysicalDeviceFormatProperties(context.adapter.handle, format.vulkan, offered)
        self.can_store = bool(offered.optimalTilingFeatures & vk.FORMAT_FEATURE_STORAGE_IMAGE_BIT)
        if not offered.optimalTilingFeatures & vk.FORMAT_FEATURE_SAMPLED_IMAGE_BIT:
            raise CannotHold(f"the device has no images of the format {format.name}")
        usage = vk.IMAGE_USAGE_TRANSFER_SRC_BIT | vk.IMAGE_USAGE_TRANSFER_DST_BIT | vk.IMAGE_USAGE_SAMPLED_BIT
        self._size, self._whole = (*extent, 1, 1)[:3], (vk.IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1)
        self.handle = self.owner.create(
            "Image",
            imageType=axes - 1,
            format=format.vulkan,
            extent=self._size,
            mipLevels=1,
            arrayLayers=1,
            samples=1,
            usage=usage | vk.IMAGE_USAGE_STORAGE_BIT * self.can_store,
        )
        needs = vk.new("MemoryRequirements")
        lib.vkGetImageMemoryRequirements(device, self.handle, needs)
        check(lib.vkBindImageMemory(device, self.handle, self._allocate(needs), 0), "binding memory")
        self.view = self.owner.create(
            "ImageView", image=self.handle, viewType=axes - 1, format=format.vulkan, subresourceRange=self._whole
        )
        Transfer(self._enter_general_layout, (), (self,)).run(context)

    def _enter_general_layout(self, commands: Any) -> None:
        vk = self.context.vk
        barrier = vk.new(
            "ImageMemoryBarrier",
            dstAccessMask=vk.ACCESS_TRANSFER_WRITE_BIT,
            newLayout=vk.IMAGE_LAYOUT_GENERAL,
            image=self.handle,
            subresourceRange=self._whole,
        )
        stage = vk.PIPELINE_STAGE_TRANSFER_BIT
        vk.lib.vkCmdPipelineBarrier(commands, stage, stage, 0, 0, vk.NULL, 0, vk.NULL, 1, barrier)

    def exchange(self, texels: Buffer, *, upload: bool) -> Transfer:
        vk, buffer = self.context.vk, texels._allocation
        layers, general = (vk.IMAGE_ASPECT_COLOR_BIT, 0, 0, 1), vk.IMAGE_LAYOUT_GENERAL
        region = vk.new("BufferImageCopy", imageSubresource=layers, imageExtent=self._size)

        def record(commands: Any) -> None:
            if upload:
                vk.lib.vkCmdCopyBufferToImage(commands, buffer.handle, self.handle, general, 1, region)
            else:
                vk.lib.vkCmdCopyImageToBuffer(commands, self.handle, general, buffer.handle, 1, region)

        return Transfer(record, (buffer,), (self,)) if upload else Transfer(record, (self,), (buffer,))


class Image(DeviceImage):
    """Made by `Device.image`. Freed when closed, collected, or with its device.

    An array of shape (8, 8, 4) could be a 2D or a 3D image, so the first kernel that takes the image settles that.
    Until then its texels wait in a buffer.
    """

    def __init__(self, device: Stream, array: ArrayLike, format: str | None = None) -> None:
        array = np.asarray(as_array(array))
        if format is not None and array.dtype != (wanted := named_format(format).dtype):
            raise ArgumentError(f"an image of the format {format} takes an array of {wanted}, not {array.dtype}")
        self.device: Any = device  # a Device
        self.format = format
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype[Any] = array.dtype
        self.nbytes = array.nbytes
        self._held: Buffer | Texture = uploaded(device, array)

    def _region_for(self, binding: Binding) -> Region:
        format, extent = image_layout(binding, self.shape, self.dtype, self.format)
        with self.device._context.lock:
            if isinstance(texels := self._held, Buffer):
                if not texels._allocation.owner.close.alive:
                    raise DeviceError("the image is closed")
                texture = Texture(self.device._context, format, extent)
                texture.exchange(texels, upload=True).run(self.device._context)
                self._held, self.format = texture, format.name
        assert isinstance(self._held, Texture)
        if extent != self._held.extent:
            raise ArgumentError(
                f"{binding.name} is {binding.dimension}, but the image was first used as {len(self._held.extent)}d"
            )
        if binding.kind == "storage_image" and not self._held.can_store:
            raise CannotHold(f"the device has no storage images of the format {format.name}")
        return Region(self._held)

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        self.device._refuse_while_recording("an image cannot be read")
        if isinstance(self._held, Buffer):
            return self._held.numpy()
        with Buffer(self.device, self.shape, self.dtype) as texels:
            self._held.exchange(texels, upload=False).run(self.device._context)
            return texels.numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device image reaches the host only as a copy")
        return np.asarray(self.numpy(), dtype)

    def write(self, array: ArrayLike) -> None:
        """Replace the texels with an array of the same type and size."""
        self.device._refuse_while_recording("an image cannot be written")
        texels = self._held if isinstance(self._held, Buffer) else Buffer(self.device, self.shape, self.dtype)
        texels.write(array)
        if isinstance(self._held, Texture):
            self._held.exchange(texels, upload=True).run(self.device._context)

    def close(self) -> None:
        """Free the memory now."""
        (self._held if isinstance(self._held, Buffer) else self._held.owner).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Image {self.shape} {self.format or self.dtype} on {self.device.name}>"
