"""The files of boxes that Keepsight reads and writes.

Every file is read the same way: `table` splits it into cells, `columns` says what each column
means, and `rows` reads the boxes. `trajectories`, `tracks` and `detections` then arrange the rows
for their three uses.
"""
