"""The routes and streams, on FastAPI, with access control and metrics."""
