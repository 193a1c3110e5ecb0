"""Measuring trackers: sequences with ground truth, OTB's metrics and plots, a generated scene."""
