"""Keep credentials out of everything that is printed or stored."""

import re

# An ssh user name is no secret, but a bare http user name is often a token.
_USER_INFO = re.compile(r"(https?://|redis://|://(?=[^/\s@]*:))[^/\s\"]*@")
_SECRET_QUERY = re.compile(r"([?&][\w-]*(?:token|signature|sig|key|secret|password|credential)=)[^&\s\"'\\]+", re.I)


def redact(text: str) -> str:
    return _SECRET_QUERY.sub(r"\1REDACTED", _USER_INFO.sub(r"\1", text))
