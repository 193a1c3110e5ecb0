"""The Redis URL: the client that it describes, and messages that keep its password secret.

A password with an unescaped "/", "?", "#" or "&" is cut there, and its pieces are taken for the
host, port, path or options. So no message quotes any of those if it could be such a piece.
"""

import re
from urllib.parse import urlsplit

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

_TIMEOUT_SECONDS = 2.0
_ESCAPE = "percent-encode any of /?#&@ in its password"


def make_client(url: str) -> Redis:
    return Redis.from_pool(
        BlockingConnectionPool.from_url(
            url,
            max_connections=32,
            timeout=_TIMEOUT_SECONDS,
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            socket_keepalive=True,
            retry=Retry(NoBackoff(), 0),  # a silent reconnection would hide a restart
        )
    )


def check_url(url: str) -> None:
    """Raises a ValueError that says what is wrong."""
    try:
        options, parts = parse_url(url), urlsplit(url)
    except ValueError as error:
        # The option is one that redis-py knows, so its name is no secret.
        if option := re.match(r"Invalid value for '(\w+)'", str(error)):
            raise ValueError(f"the URL's option {option[1]!r} has an invalid value") from None
        raise ValueError(f"must be a URL such as redis://localhost:6379; {_ESCAPE}") from None
    if "@" in parts.fragment or ("@" in parts.path and parts.scheme != "unix"):
        raise ValueError(f"the URL has an @ after its host; {_ESCAPE}")
    if "decode_responses" in options:
        raise ValueError("the URL's option 'decode_responses' would garble checkpoints")
    try:
        make_client(url).connection_pool.make_connection()  # type: ignore[no-untyped-call]
    except Exception as error:
        if re.search("(?i)@|pass|pwd", parts.query):
            raise ValueError(f"the URL has an unknown or invalid option; {_ESCAPE}") from None
        if option := re.search(r"unexpected keyword argument '(.*?)'", str(error)):
            advice = "; for TLS, start it with rediss://" if option[1].startswith("ssl") else ""
            raise ValueError(f"the URL has an unknown option, {option[1]!r}{advice}") from None
        raise ValueError(f"the URL has an invalid option: {error}") from None


def describe_failure(error: BaseException) -> str:
    """What Redis replied, or else only the kind of error, whose own text quotes the address."""
    if isinstance(error, exceptions.ResponseError | exceptions.AuthenticationError):
        # Redis repeats the arguments of a command that it does not know, such as AUTH's.
        return str(error).partition(", with args")[0]
    if isinstance(error, exceptions.RedisError) and isinstance(error.__context__, OSError):
        return type(error.__context__).__name__
    return type(error).__name__
