"""Identify a source's present state, and copy its files into a working tree."""

from tt_wheels.source.copying import SourceChanged, source_files
from tt_wheels.source.layout import checked_out, lay_out, tree_state
from tt_wheels.source.located import (
    LocatedSource,
    commit_of,
    download_release,
    folder_above,
    listed_files,
    locate,
    place_in_checkout,
    quick_record,
)

__all__ = [
    "LocatedSource",
    "SourceChanged",
    "checked_out",
    "commit_of",
    "download_release",
    "folder_above",
    "lay_out",
    "listed_files",
    "locate",
    "place_in_checkout",
    "quick_record",
    "source_files",
    "tree_state",
]
