"""The publisher's own title and text, for the pages."""

from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import BadInput


@dataclass(frozen=True)
class Notes:
    title: str | None = None
    html: str = ""


def read_notes(file: Path | None) -> Notes:
    """Read the notes. A leading `#` heading is the title. Raw HTML is shown as text, and an image as a link."""
    if not file:
        return Notes()
    from markdown_it import MarkdownIt  # slow to import

    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{file} is not UTF-8 text", "Save it as UTF-8.") from None
    markdown = MarkdownIt("js-default", {"html": False}).disable("image")
    tokens = markdown.parse(text)
    title = None
    if tokens and tokens[0].tag == "h1":
        _, heading, _, *tokens = tokens
        title = "".join(part.content for part in heading.children or [])
    html: str = markdown.renderer.render(tokens, markdown.options, {})
    # In Markdown, a blank line would end the HTML, and what follows would be read as Markdown again.
    return Notes(title, html.replace("\n\n", "\n&#10;").strip())
