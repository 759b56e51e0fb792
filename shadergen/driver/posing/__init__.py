"""What the emulated device says of itself: a profile's whole GPU, less the compute features that we lack."""

from shadergen.driver.posing._offer import FLOAT_CONTROL, INSTANCE_EXTENSIONS
from shadergen.driver.posing._properties import DeviceProperties

__all__ = ["FLOAT_CONTROL", "INSTANCE_EXTENSIONS", "DeviceProperties"]
