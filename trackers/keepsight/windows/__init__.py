"""What is read of a frame: windows, parts and views."""
