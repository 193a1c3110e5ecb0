import numpy as np
import pytest

from keepsight.evaluation.identities import score_identities


def muddle(seed):
    rng = np.random.default_rng(seed)
    places, names, truth, results = rng.uniform(0, 60, (6, 2)), list(range(6)), [], []
    for frame in range(40):
        places += rng.normal(0, 2, places.shape)
        if frame % 7 == 6:
            names[rng.integers(6)] = 10 + frame
            names[:2] = names[1::-1]
        truth.append({n: [*places[n], 30, 40] for n in range(6) if rng.random() > 0.1})
        found = [n for n in range(6) if rng.random() > 0.2 and frame != 9]
        results.append({names[n]: [*(places[n] + rng.normal(0, 4, 2)), 30, 40] for n in found})
    return truth, results


@pytest.mark.parametrize(
    ("seed", "expected"),
    [
        (0, (0.47880299, 0.51162791, 0.35066352, 16)),
        (1, (0.56867470, 0.56880734, 0.41910625, 13)),
        (2, (0.51116625, 0.56682028, 0.36593197, 21)),
    ],
)
def test_scores_are_those_of_trackeval(seed, expected):
    """The expected figures are TrackEval 1.3.0's."""
    assert score_identities(*muddle(seed)) == pytest.approx(expected)


def test_perfect_results_score_one_and_none_score_zero():
    truth, _ = muddle(0)
    assert score_identities(truth, truth) == pytest.approx((1, 1, 1, 0))
    assert score_identities(truth, [{}] * len(truth)) == (0, 0, 0, 0)
