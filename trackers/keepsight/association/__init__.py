"""Multi-target tracking: keeping tracks apart, matching detections, and starting and ending tracks.

A target is what a caller sees. Its track is all that a scene holds for it.
"""
