"""The load generator: one recording, replayed to a server as many cameras."""
