"""GPU vendors by the ids that Vulkan reports."""

VENDORS = {
    "amd": 0x1002,
    "apple": 0x106B,
    "arm": 0x13B5,
    "broadcom": 0x14E4,
    "imagination": 0x1010,
    "intel": 0x8086,
    "mesa": 0x10005,
    "nvidia": 0x10DE,
    "qualcomm": 0x5143,
    "samsung": 0x144D,
}


def vendor_id(name: str) -> int | None:
    try:
        return VENDORS.get(name.lower()) or int(name, 0)
    except ValueError:
        return None
