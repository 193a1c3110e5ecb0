"""The old name of `synthetic.SyntheticClip`."""

from keepsight.evaluation.synthetic import SyntheticClip

Scene = SyntheticClip
