"""The folders of the recipes and patches that come with tt-wheels."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
IS_INSTALLED = (_PACKAGE / "data").is_dir()
_ROOT = _PACKAGE / "data" if IS_INSTALLED else _PACKAGE.parents[1]
RECIPES = _ROOT / "recipes"
PATCHES = _ROOT / "patches"
