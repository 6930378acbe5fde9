"""Download a model's config and tokenizer from the hub, and none of its weights."""

from collections.abc import Callable


def _status_of(error: BaseException | None) -> int | None:
    """Return the HTTP status behind an error. huggingface_hub wraps a refusal as it wraps a lost connection."""
    while error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status:
            return int(status)
        error = error.__cause__
    return None


def main(step: Callable[[str], None], model: str, revision: str | None, patterns: list[str]) -> dict[str, object]:
    import huggingface_hub

    step("download the config and the tokenizer")
    try:
        huggingface_hub.hf_hub_download(model, "config.json", revision=revision)
        folder = huggingface_hub.snapshot_download(
            model, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*", "*.index.json"]
        )
    except Exception as error:
        return {"error": type(error).__name__, "status": _status_of(error), "message": str(error).strip()}
    return {"folder": folder}
