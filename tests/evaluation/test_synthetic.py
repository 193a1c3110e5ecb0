import numpy as np

from keepsight.evaluation.synthetic import SyntheticClip


def test_a_seed_gives_one_clip():
    assert np.array_equal(SyntheticClip(seed=1)[7], SyntheticClip(frames=8, seed=1)[7])
    assert not np.array_equal(SyntheticClip(seed=1)[7], SyntheticClip(seed=2)[7])


def test_truth_bounds_the_vivid_pixels():
    clip = SyntheticClip(occluder=False)
    for index in (0, 40, 75, 119):
        frame = clip[index].astype(int)
        rows, columns = np.nonzero(np.ptp(frame, axis=2) > 70)
        drawn = (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1)
        np.testing.assert_allclose(drawn, clip.truth[index], atol=2)


def test_the_occluder_hides_the_target_and_passes():
    clip = SyntheticClip()
    x, y, width, height = map(round, clip.truth[75])
    assert clip[75][y : y + height, x : x + width].max() < 90
    assert [clip.visibility(index) for index in (0, 75, 119)] == [1, 0, 1]


def test_the_target_stays_in_the_frame():
    boxes = np.array(SyntheticClip(frames=500, size=(320, 180)).truth)
    assert (boxes[:, :2] >= 0).all()
    assert (boxes[:, :2] + boxes[:, 2:] <= (320, 180)).all()
