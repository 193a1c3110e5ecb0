import pytest

from keepsight_service.load.capacity import find_capacity


@pytest.mark.parametrize("start", [1, 7, 100])
def test_a_small_capacity_is_exact(start):
    found = [find_capacity(lambda n, limit=limit: n <= limit, start) for limit in range(40)]
    assert found == list(range(40))


def test_a_large_capacity_is_within_5_per_cent_in_few_trials():
    trials = []
    found = find_capacity(lambda n: trials.append(n) or n <= 777)
    assert 777 / 1.05 <= found <= 777
    assert len(trials) <= 16
