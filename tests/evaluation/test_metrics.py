import numpy as np
import pytest
from got10k.experiments import ExperimentOTB
from got10k.utils.metrics import center_error, rect_iou

from keepsight.evaluation.metrics import centre_errors, mean_score, overlaps, score


@pytest.fixture
def pair():
    random = np.random.default_rng(0)
    truth = random.uniform(20, 100, (500, 4))
    return np.abs(truth + random.normal(0, 15, truth.shape)), truth


def test_overlaps_match_got10k(pair):
    np.testing.assert_allclose(overlaps(*pair), rect_iou(*pair), atol=1e-12)


def test_centre_errors_match_got10k(pair):
    np.testing.assert_allclose(centre_errors(*pair), center_error(*pair), atol=1e-12)


def test_curves_and_summary_match_got10k(pair):
    reference = ExperimentOTB.__new__(ExperimentOTB)  # its constructor downloads the dataset
    reference.nbins_iou, reference.nbins_ce = 21, 51
    success, precision = reference._calc_curves(*reference._calc_metrics(*pair))
    ours = score(*pair)
    np.testing.assert_array_equal(ours.success_curve, success)
    np.testing.assert_array_equal(ours.precision_curve, precision)
    assert ours.summary() == {
        "success": success[10],
        "auc": success.mean(),
        "precision": precision[20],
    }


def test_frames_without_truth_do_not_count():
    assert score([[0, 0, 9, 9], [50, 50, 9, 9]], [[0, 0, 9, 9], [np.nan] * 4]).success == 1


def test_a_nan_box_is_a_miss():
    assert score([[0, 0, 9, 9], [np.nan] * 4], [[0, 0, 9, 9]] * 2).success == 0.5


def test_a_short_target_counts_as_much_as_a_long_one():
    hit = score([[0, 0, 9, 9]], [[0, 0, 9, 9]])
    miss = score([[50, 50, 9, 9]] * 99, [[0, 0, 9, 9]] * 99)
    assert mean_score([hit, miss]).success == 0.5
