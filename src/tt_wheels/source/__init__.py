"""Identify a source's present state, and copy its files into a working tree."""

from tt_wheels.source.copying import SourceChanged, source_files
from tt_wheels.source.layout import lay_out, tree_state
from tt_wheels.source.located import (
    LocatedSource,
    download_release,
    folder_above,
    locate,
    place_in_checkout,
    quick_record,
)

__all__ = [
    "LocatedSource",
    "SourceChanged",
    "download_release",
    "folder_above",
    "lay_out",
    "locate",
    "place_in_checkout",
    "quick_record",
    "source_files",
    "tree_state",
]
