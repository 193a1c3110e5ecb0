"""Naming a URL in a message without giving away its secrets. This imports no media library."""

import re

# What marks text as a URL, even a mistyped one, and not as a path.
_URL_SIGN = re.compile(
    r"""
    [a-z]{2}:[/\\]                          # a scheme; a Windows drive has only one letter
    | ^\W*(rtsps?|rtmps?|https?)(:|\W?//)   # a scheme that lacks its slashes or its colon
    | ^(?![a-z]:[/\\]).*:.*@                # user:password@
    | :\d+[/?]                              # a port
    | ^\W*\d+(\.\d+){3}/                    # an IP address
    | [?&;]\w+= | \.\w+/\w+=                # parameters
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_PARTS = re.compile(
    r"\W*?(?:(?P<scheme>[a-z][a-z\d+]*)(?::/+|//))?(?P<authority>[\w:\[][^/?#]*)(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)
_HOST_AND_PORT = re.compile(r"(\[[\da-f:.]+\]|[\w.-]+)(:\d{1,5})?", re.IGNORECASE)
_NUMERIC_HOST = re.compile(r"localhost|\[.*|\d+(\.\d+){3}")


def redact_url(text: str) -> str:
    """A URL cut to its scheme, host and port. Text that is no URL, such as a path, is unchanged.

    Cameras take passwords in the user part, the path and the query alike. Where a malformed URL
    leaves it unclear which part is the host, `…` stands for it.
    """
    if not _URL_SIGN.search(text):
        return text
    if not (parts := _PARTS.fullmatch(text.strip())):
        return "…"
    scheme = f"{parts['scheme']}://" if parts["scheme"] else ""
    address = _HOST_AND_PORT.fullmatch(parts["authority"].rpartition("@")[2])
    if not address or _may_be_password(address[1], parts["authority"], parts["rest"]):
        return f"{scheme}…"
    return scheme + address[0]


def _may_be_password(host: str, authority: str, rest: str) -> bool:
    """A password with an unescaped / ? or # looks like a host, as in admin:12/34@camera."""
    if ":" not in authority or "@" not in rest or _NUMERIC_HOST.fullmatch(host):
        return False
    is_in_parameter = "=" in rest.partition("@")[0]
    return not ("." in host and is_in_parameter)
