"""Runs three filters over a 1536x1536 picture with ops.conv2d, and saves them beside the original.

    python examples/filter_picture.py [PICTURE] [--out filtered.png]

It needs Pillow. Without a picture it draws one.
"""

import argparse

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from shadergen import ops

SIDE = 1536
REACH = 4  # of the filters, in pixels each way


def drawn() -> Image.Image:
    """Discs in a sunflower's spiral, over a gradient."""
    picture = ImageOps.colorize(Image.linear_gradient("L").resize((SIDE, SIDE)), "#10254d", "#e08f5a")
    draw = ImageDraw.Draw(picture)
    for seed in range(1, 420):
        angle, distance = seed * np.pi * (3 - 5**0.5), 34 * seed**0.5
        centre = SIDE / 2 + distance * np.cos(angle), SIDE / 2 + distance * np.sin(angle)
        draw.circle(centre, 10 + distance / 42, f"hsl({round(seed * 0.8)}, 80%, 62%)")
    return picture


def filters() -> NDArray[np.float32]:
    """(6, 3, KH, KW): a blur of red, of green and of blue, the slopes of brightness across and down, and a relief."""
    y, x = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1]
    wide, narrow = (np.exp(-(x**2 + y**2) / (2 * sigma**2)) for sigma in (4.0, 1.5))
    blurs = np.eye(3)[:, :, None, None] * wide / wide.sum()
    slopes = np.stack([x * narrow, y * narrow, (x + y) * narrow]) / np.abs(x * narrow).sum()
    brightness = np.array([0.299, 0.587, 0.114])[:, None, None]
    return np.concatenate([blurs, slopes[:, None] * brightness]).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description="Filter a picture with ops.conv2d.")
    parser.add_argument("picture", nargs="?", help="cropped and scaled to 1536x1536")
    parser.add_argument("--out", default="filtered.png")
    args = parser.parse_args()
    picture = ImageOps.fit(Image.open(args.picture).convert("RGB"), (SIDE, SIDE)) if args.picture else drawn()
    original = np.asarray(picture, np.float32).transpose(2, 0, 1) / 255
    # `padding=` would pad with zeros, and so draw a dark frame.
    padded = np.pad(original, [(0, 0), (REACH, REACH), (REACH, REACH)], "edge")

    with ops.library() as lib:
        result = np.asarray(ops.conv2d(lib, padded[None], filters()))[0]
        print(f"filtered on {lib.device.name}")

    blurred, across, down, relief = np.split(result, [3, 4, 5])
    edges = (8 * np.hypot(across, down)).repeat(3, 0)
    sheet = np.block([[original, blurred], [edges, (0.5 + 2 * relief).repeat(3, 0)]])
    Image.fromarray((sheet.clip(0, 1) * 255).round().astype(np.uint8).transpose(1, 2, 0)).save(args.out)
    print(f"saved {args.out}: the original and its blur, above its edges and its relief")


if __name__ == "__main__":
    main()
