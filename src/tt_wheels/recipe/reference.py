"""The JSON Schema of recipe files, and the reference page that is made from it."""

import json
from typing import Any

from tt_wheels.recipe.model import RecipeFile

Schema = dict[str, Any]


def json_schema() -> Schema:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **RecipeFile.model_json_schema()}


def _row(key: str, field: Schema, shape: Schema, is_required: bool) -> str:
    kind: str = shape["type"]
    facts = [{"array": "list", "object": "table"}.get(kind, kind)]
    if is_required:
        facts.append("required")
    elif field.get("default"):
        facts.append(f"default `{json.dumps(field['default'])}`")
    return f"- `{key}` ({', '.join(facts)}): {' '.join(field['description'].split())}"


def _sections(schema: Schema, table: Schema, path: list[str], heading: str) -> list[str]:
    """Return the table's own section, and then the sections of the tables inside it."""
    lines = [f"## {heading}", "", table["description"], ""]
    nested = []
    for key, field in table["properties"].items():
        shape = field.get("anyOf", [field])[0]
        inner = shape.get("items") or shape.get("additionalProperties") or shape
        if "$ref" not in inner:
            lines.append(_row(key, field, shape, key in table.get("required", [])))
            continue
        place = [*path, key]
        if "additionalProperties" in shape:
            place.append("NAME")
        title = f"[{'.'.join(place)}]"
        if "items" in shape:
            title = f"[{title}]"
        definition = schema["$defs"][inner["$ref"].rpartition("/")[2]]
        nested += _sections(schema, definition, place, f"`{title}`")
    return ["\n".join(lines), *nested]


def markdown() -> str:
    schema = json_schema()
    intro = "Made by `tt-wheels schema --markdown`. In every glob, `*` also crosses folders."
    return "\n\n".join(["# Recipe reference", intro, *_sections(schema, schema, [], "The file")]) + "\n"
