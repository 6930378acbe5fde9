"""The names of meshes, as MESH_DEVICE and --mesh take them."""

import re

from tt_wheels.errors import MissingOnHost

MESHES = {
    "N150": (1, 1),
    "P100": (1, 1),
    "P150": (1, 1),
    "N300": (1, 2),
    "P150x2": (1, 2),
    "P300": (1, 2),
    "N150x4": (1, 4),
    "P150x4": (1, 4),
    "P300x2": (1, 4),
    "T3K": (1, 8),
    "P150x8": (1, 8),
    "TG": (8, 4),
    "BHGLX": (8, 4),
    "BH-Galaxy": (8, 4),
}


def mesh_shape(name: str | None) -> tuple[int, int] | None:
    """Return a mesh's rows and columns. No name gives None, which means every chip of the host."""
    if not name:
        return None
    typed = re.fullmatch(r"\(?(\d+)\s*[x,]\s*(\d+)\)?", name)
    if typed:
        return int(typed[1]), int(typed[2])
    for known, shape in MESHES.items():
        if known.lower() == name.lower():
            return shape
    raise MissingOnHost(f"the mesh {name} is unknown; use ROWSxCOLUMNS, or one of {', '.join(MESHES)}")


def chip_count(name: str) -> int:
    rows, columns = mesh_shape(name) or (1, 1)
    return rows * columns


def architecture_of(name: str) -> str | None:
    """Return the kind of chip that the mesh's name implies. A shape implies none, and TG is used for both."""
    if name.upper().startswith(("N", "T3K")):
        return "Wormhole"
    if name.upper().startswith(("P", "BH")):
        return "Blackhole"
    return None


def name_for_plugin(name: str) -> str:
    """Return the mesh as the plugin takes it: an exact name, or a tuple."""
    shape = mesh_shape(name)
    if name.upper() == "BHGLX":
        return "BH-Galaxy"
    for known in MESHES:
        if known.lower() == name.lower():
            return known
    return str(shape)


def find_mesh(typed: str | None, names: list[str], lack: str) -> str:
    """Return the one of these meshes that has this name, or else the first of this shape. No name means the first."""
    for name in names:
        if not typed or typed.lower() == name.lower():
            return name
        if typed[0] in "(0123456789" and mesh_shape(typed) == MESHES[name]:
            return name
    raise MissingOnHost(f"the mesh {typed} {lack}; use --mesh {', '.join(names)}")
