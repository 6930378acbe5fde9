"""Teach the demos' `device_params` fixture the Blackhole names of MESH_DEVICE.

Why: an unknown name means "every chip". On a host with several, MESH_DEVICE=P150 then starts fabric for
    a one-chip mesh, which times out in router sync. The lookup's layout differs between trees, so this
    edits the syntax tree.
Upstream: commit 0208acf93b80550ec91e94f2d612955fb805d484 has P150, P300, P150x4 and BHGLX.
Any-Of: models/tt_transformers/conftest.py models/ttt_compat/conftest.py
Optional: yes
"""

import libcst as cst
import libcst.matchers as m

SHAPES = {
    "P100": (1, 1),
    "P150": (1, 1),
    "P150x2": (1, 2),
    "P300": (1, 2),
    "P150x4": (1, 4),
    "P300x2": (1, 4),
    "BHGLX": (8, 4),
    "BH-Galaxy": (8, 4),
}
NAMES_THE_VARIABLE = m.SimpleString(m.MatchRegex(r"""["']MESH_DEVICE["']"""))


def _table(module: cst.Module) -> cst.Dict:
    """The dict literal in `{...}.get(<something that reads MESH_DEVICE>, ...)`."""
    tables = []
    for fixture in m.findall(module, m.FunctionDef(name=m.Name("device_params"))):
        for node in m.findall(fixture, m.Call(func=m.Attribute(value=m.Dict(), attr=m.Name("get")))):
            call = cst.ensure_type(node, cst.Call)
            if call.args and m.findall(call.args[0], NAMES_THE_VARIABLE):
                tables.append(cst.ensure_type(cst.ensure_type(call.func, cst.Attribute).value, cst.Dict))
    if len(tables) != 1 or not tables[0].elements:
        raise LookupError(f"expected one MESH_DEVICE lookup in the fixture device_params, and found {len(tables)}")
    return tables[0]


def _gap(table: cst.Dict) -> cst.BaseParenthesizableWhitespace:
    """What the author puts before a key, less any comment: a space, or a new line with its indent."""
    commas = [element.comma for element in table.elements[:-1] if isinstance(element.comma, cst.Comma)]
    gap = commas[-1].whitespace_after if commas else table.lbrace.whitespace_after
    if isinstance(gap, cst.ParenthesizedWhitespace):
        return gap.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
    return cst.SimpleWhitespace(" ")


def edit(source: bytes) -> bytes:
    module = cst.parse_module(source)
    table = _table(module)
    keys = [e.key for e in table.elements if isinstance(e, cst.DictElement) and isinstance(e.key, cst.SimpleString)]
    present, quote = {key.evaluated_value for key in keys}, keys[0].quote if keys else '"'
    comma = cst.Comma(whitespace_after=_gap(table))
    added = [
        cst.DictElement(cst.SimpleString(f"{quote}{name}{quote}"), cst.parse_expression(str(shape)), comma)
        for name, shape in SHAPES.items()
        if name not in present
    ]
    if not added:
        return source
    # At the front, new entries need no change to an old one's comma or comment.
    mended = table.with_changes(elements=[*added, *table.elements])
    return cst.ensure_type(module.deep_replace(table, mended), cst.Module).bytes
