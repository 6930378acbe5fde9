"""The JSON Schema of recipe files, and the reference page that is made from it."""

import json
from collections.abc import Iterator
from typing import Any

from tt_wheels.recipe.model import RecipeFile


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **RecipeFile.model_json_schema()}


def _sections(schema: dict[str, Any], table: dict[str, Any], path: str, heading: str) -> Iterator[str]:
    rows = []
    nested: list[str] = []
    for key, field in table["properties"].items():
        shape = field.get("anyOf", [field])[0]
        inner = shape.get("items") or shape.get("additionalProperties") or shape
        if "$ref" in inner:
            place = ".".join(filter(None, [path, key, "NAME" * ("additionalProperties" in shape)]))
            title = f"[[{place}]]" if "items" in shape else f"[{place}]"
            nested += _sections(schema, schema["$defs"][inner["$ref"].rpartition("/")[2]], place, f"`{title}`")
            continue
        kind = {"array": "list", "object": "table"}.get(shape["type"], shape["type"])
        default = field.get("default")
        shown = "required" if key in table.get("required", []) else f"`{json.dumps(default)}`" if default else ""
        rows.append(f"| `{key}` | {kind} | {shown} | {field['description']} |")
    yield "\n".join(
        [f"## {heading}\n", table["description"], "\n| Key | Type | Default | Meaning |\n|---|---|---|---|", *rows]
    )
    yield from nested


def markdown() -> str:
    schema = json_schema()
    intro = "Made by `tt-wheels schema --markdown`. In every glob, `*` also crosses folders."
    return "\n\n".join(["# Recipe reference", intro, *_sections(schema, schema, "", "The file")]) + "\n"
