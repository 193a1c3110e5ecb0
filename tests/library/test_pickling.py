"""Pickles are loaded in a new process, where no kernel has been loaded and no address is valid."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pytest

import keepsight
from keepsight import Detections, KeepsightError, MultiTracker, errors
from keepsight.adapters import OpenCVTracker
from keepsight.catalog import METHODS
from keepsight_service.protocol import Code, ServiceError
from keepsight_service.sessions import Session, TrackerConfig
from tests.support.crowds import FRAMES, TRUTH, detected

CONFIGS = [(name, preset) for name, method in METHODS.items() for preset in method.presets]
BOX = TRUTH[0][0]


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        yield executor


def follow(tracker, started, frames=FRAMES[:8]):
    if not started:
        tracker.init(frames[0], BOX)
    return [tracker.update(frame) for frame in frames[1:]]


def follow_detections(tracker, until=16):
    numbers = range(tracker.seq + 1, until)
    return [tracker.update(FRAMES[each], detections=detected(each, 3)) for each in numbers]


@pytest.mark.parametrize("started", [False, True])
@pytest.mark.parametrize("make", [keepsight.create, OpenCVTracker])
@pytest.mark.parametrize(("name", "preset"), CONFIGS)
def test_a_tracker_goes_on_in_another_process(pool, name, preset, make, started):
    tracker = make(name, preset=preset, seed=7)
    if started:
        follow(tracker, False, FRAMES[:3])
    results = pool.submit(follow, tracker, started).result()
    assert results == follow(tracker, started)
    assert results[0] != results[-1]


@pytest.mark.parametrize("frames", [0, 7])
@pytest.mark.parametrize(("name", "preset"), CONFIGS)
def test_a_multi_tracker_goes_on_in_another_process(pool, name, preset, frames):
    tracker = MultiTracker(name, preset=preset, seed=7, keep_lost=20)
    follow_detections(tracker, frames)
    results = pool.submit(follow_detections, tracker).result()
    assert results == follow_detections(tracker)
    assert len(results[-1]) == 2


def test_the_got10k_adapter_goes_on_in_another_process(pool):
    adapter = pytest.importorskip("keepsight.adapters.got10k").Got10kTracker("sparse-pf", seed=3)
    adapter.tracker.init(FRAMES[0], BOX)
    returned = pool.submit(copy.copy, adapter).result()
    assert returned.name == adapter.name
    assert follow(returned.tracker, True) == follow(adapter.tracker, True)


def test_a_deep_copy_shares_nothing_with_its_original():
    tracker = MultiTracker(search_reach=2)
    follow_detections(tracker, 7)
    before = tracker.snapshot()
    results = follow_detections(copy.deepcopy(tracker))
    assert tracker.snapshot() == before
    assert results == follow_detections(tracker)


def test_results_and_detections_come_back_equal(pool):
    session = Session.open(FRAMES[0], [BOX], TrackerConfig())
    values = [session.step(FRAMES[1]), session.tracker.targets, detected(5), Detections()]
    assert pool.submit(list, values).result() == values


def test_an_error_in_another_process_is_raised_in_this_one(pool):
    with pytest.raises(errors.BoxError, match="outside"):
        pool.submit(keepsight.create().init, FRAMES[0], (900, 0, 5, 5)).result()


def test_a_service_error_keeps_its_code():
    error = pickle.loads(pickle.dumps(ServiceError(Code.STALE_SEQ, "too old")))
    assert isinstance(error, KeepsightError)
    assert (error.code, str(error)) == ("stale_seq", "too old")
