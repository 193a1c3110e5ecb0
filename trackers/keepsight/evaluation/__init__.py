"""Measuring trackers: sequences with ground truth, OTB's metrics and plots, generated clips."""
