"""The memory budget and the worker threads."""
