"""AMD's compiler without an AMD GPU: RADV's null device."""

import os
from pathlib import Path

INSTALL_HINT = (
    "install Debian 12's mesa-vulkan-drivers; recent Mesa has dropped the null device\n"
    "SHADERGEN_RADV may name the radeon_icd JSON file of a RADV that has it"
)
# Mesa renamed these families; each is tried under both names.
_OTHER_NAMES = {"gfx1100": "navi31", "navi31": "gfx1100"}


def radv_driver() -> Path | None:
    if named := os.environ.get("SHADERGEN_RADV"):
        return Path(named) if Path(named).is_file() else None
    folders = (os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(os.pathsep)
    found = (path for folder in folders for path in sorted(Path(folder).glob("vulkan/icd.d/radeon_icd*.json")))
    return next((path for path in found if "i686" not in path.name), None)


def environments(driver: Path, gpu: str) -> list[dict[str, str]]:
    """The ways to ask for this GPU, in the order to try."""
    common = {"VK_DRIVER_FILES": str(driver), "VK_ICD_FILENAMES": str(driver), "MESA_SHADER_CACHE_DISABLE": "true"}
    common |= {"NODEVICE_SELECT": "1", "RADV_PERFTEST": "", "RADV_DEBUG": ""}
    return [common | {"RADV_FORCE_FAMILY": name} for name in (gpu, _OTHER_NAMES.get(gpu)) if name]
