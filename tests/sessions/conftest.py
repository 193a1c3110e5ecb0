from tests.server.conftest import connect_to, held_steps, http, raw, serve_within  # noqa: F401
