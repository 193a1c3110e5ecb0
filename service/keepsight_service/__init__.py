"""The Keepsight service: its protocol, sessions, server, clients and command line."""
