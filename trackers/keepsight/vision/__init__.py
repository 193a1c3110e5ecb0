"""What both trackers use to look at a frame."""
