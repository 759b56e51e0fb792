"""From the shapes of a convolution to its kernel's constants, arguments and grid. Other hosts can follow this."""

import math
from dataclasses import dataclass, replace

from shadergen.ops._conv_schedule import MatrixProduct, Schedule, fastest_schedule, unfolding_pays

Pair = tuple[int, int]
Shape = tuple[int, int, int, int]


@dataclass(frozen=True)
class ConvPlan:
    """A convolution as the kernels see it: `phases` products of (rows, depth) by (depth, pixels).

    The rows are the output channels, and the depth is the input channels times the taps. A transposed convolution has
    a phase for each output position modulo the stride; a forward one has one phase.
    """

    kernel: str
    x_shape: Shape
    w_shape: Shape
    out_shape: Shape
    constants: dict[str, int]
    extent: Pair  # one image's pixels in the product, as (h, w)
    depth: int
    phases: int = 1
    splits: int = 1  # the workgroups that share the depth of one tile

    @property
    def rows(self) -> int:
        return self.out_shape[1]

    @property
    def product_rows(self) -> int:
        """Where the stride divides the kernel, all phases read the same inputs, and stack into one taller product."""
        same_taps = all(self.constants[f"KERNEL_{axis}"] % self.constants[f"STRIDE_{axis}"] == 0 for axis in "HW")
        return self.rows * self.phases if same_taps else self.rows

    @property
    def weight_channel_axis(self) -> int:
        """The axis of the weights that counts input channels."""
        return 0 if self.kernel.startswith("conv_transpose2d") else 1

    @property
    def pixels(self) -> int:
        return self.x_shape[0] * self.extent[0] * self.extent[1]

    @property
    def sizes(self) -> dict[str, int | Pair]:
        """All push constants except `first_block`."""
        names = "batch", "out_channels", "out_height", "out_width", "height", "width"
        lines, line = self.extent
        return {
            **dict(zip(names, (*self.out_shape, *self.x_shape[2:]), strict=True)),
            "extent": (line, lines),
            "by_line": _magic_divisor(line),
            "by_image": _magic_divisor(lines * line),
        }

    def row_blocks(self, tile_rows: int) -> int:
        """The number of workgroups along x."""
        return -(-self.rows // tile_rows) * self.phases * self.splits

    @property
    def _product(self) -> MatrixProduct:
        operand_bytes = 4 * (math.prod(self.x_shape) + math.prod(self.w_shape))
        products, is_transposed = self.rows * self.phases // self.product_rows, self.kernel != "conv2d"
        return MatrixProduct(self.product_rows, self.depth, self.pixels, products, operand_bytes, is_transposed)

    def schedule(
        self, cores: int, *, matrices: bool = False, can_pack: bool = False, can_split: bool = False
    ) -> Schedule:
        return fastest_schedule(self._product, cores, matrices, can_pack and self.x_shape[1] % 8 == 0, can_split)

    def gains_by_unfolding(self, cores: int, *, matrices: bool) -> bool:
        """conv_unfold takes a forward convolution whose windows lie apart, with no padding or dilation."""
        constants, (kernel_h, kernel_w) = self.constants, self.w_shape[2:]
        is_plain = all(constants.get(f"PADDING_{axis}") == 0 and constants[f"DILATION_{axis}"] == 1 for axis in "HW")
        lie_apart = kernel_h <= constants["STRIDE_H"] and 1 < kernel_w <= constants["STRIDE_W"]
        return is_plain and lie_apart and unfolding_pays(self._product, constants["STRIDE_W"], cores, matrices)

    @property
    def unfolding_sizes(self) -> dict[str, int]:
        """The push constants of conv_unfold."""
        names = "height", "width", "out_height", "out_width", "stride_h", "stride_w"
        values = *self.x_shape[2:], *self.extent, self.constants["STRIDE_H"], self.constants["STRIDE_W"]
        return {"size": self.pixels * self.depth // self.w_shape[3], **dict(zip(names, values, strict=True))}

    def unfolded(self) -> "ConvPlan":
        """The same product of an input that conv_unfold has prepared."""
        x_shape, w_shape = (self.x_shape[0], self.depth, *self.extent), (self.rows, self.depth, 1, 1)
        return plan_conv2d(x_shape, w_shape, (1, 1), (0, 0), (1, 1))

    def split(self, parts: int) -> "ConvPlan":
        """The kernel then writes `parts` outputs, one after another, for conv_sum to add."""
        return replace(self, splits=parts, constants={**self.constants, "SPLITS": parts})

    def packed(self) -> "ConvPlan":
        """The same product of operands that conv_pack has prepared. The channels must be a multiple of eight."""
        constants = {**self.constants, "CHANNELS": self.x_shape[1] // 8}
        return replace(self, kernel=f"{self.kernel}_packed", constants=constants)

    def specialized(self) -> "ConvPlan":
        """Sets the constants that let an unpacked kernel do less: for very few rows, and for a plain 1x1 kernel."""
        shortcuts = {"MAX_ROWS": self.product_rows} if self.product_rows <= 4 else {}
        pointwise = _constants(self.x_shape[1], KERNEL=(1, 1), STRIDE=(1, 1), PADDING=(0, 0))
        if pointwise.items() <= self.constants.items() and self.extent[0] * self.extent[1] % 4 == 0:
            shortcuts["POINTWISE_QUADS"] = True
        return replace(self, constants=self.constants | shortcuts)


def plan_conv2d(x_shape: Shape, w_shape: Shape, stride: Pair, padding: Pair, dilation: Pair) -> ConvPlan:
    (batch, channels, *extent), (rows, _, *kernel) = x_shape, w_shape
    out_h, out_w = (
        (size + 2 * pad - spacing * (taps - 1) - 1) // step + 1
        for size, taps, step, pad, spacing in zip(extent, kernel, stride, padding, dilation, strict=True)
    )
    constants = _constants(channels, KERNEL=w_shape[2:], STRIDE=stride, PADDING=padding, DILATION=dilation)
    depth = channels * kernel[0] * kernel[1]
    return ConvPlan("conv2d", x_shape, w_shape, (batch, rows, out_h, out_w), constants, (out_h, out_w), depth)


def plan_conv_transpose2d(x_shape: Shape, w_shape: Shape, stride: Pair) -> ConvPlan:
    (batch, channels, height, width), (_, rows, kernel_h, kernel_w) = x_shape, w_shape
    # Along an axis of one input the stride has no effect, and a huge one would only add empty phases.
    stride_h = min(stride[0], kernel_h) if height == 1 else stride[0]
    stride_w = min(stride[1], kernel_w) if width == 1 else stride[1]
    out_h, out_w = (height - 1) * stride_h + kernel_h, (width - 1) * stride_w + kernel_w
    return ConvPlan(
        "conv_transpose2d",
        x_shape,
        w_shape,
        (batch, rows, out_h, out_w),
        _constants(channels, KERNEL=w_shape[2:], STRIDE=(stride_h, stride_w)),
        extent=(-(-out_h // stride_h), -(-out_w // stride_w)),
        depth=channels * -(-kernel_h // stride_h) * -(-kernel_w // stride_w),
        phases=stride_h * stride_w,
    )


def _magic_divisor(d: int) -> Pair:
    """A multiplier m and a shift s such that n // d == ((n * m >> 32) + n) >> s for every n below 2**32."""
    shift = (d - 1).bit_length()
    return (((1 << shift) - d) << 32) // d + 1, shift


def _constants(channels: int, **pairs: Pair) -> dict[str, int]:
    each = {f"{name}_{axis}": value for name, pair in pairs.items() for axis, value in zip("HW", pair, strict=True)}
    return {"CHANNELS": channels, **each}
