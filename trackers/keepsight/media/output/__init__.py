"""Video that is written: drawn boxes, and a recording's sound."""
