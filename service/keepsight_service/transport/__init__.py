"""Sockets, HTTP and WebSocket: all that touches uvicorn's internals, and nothing else."""
