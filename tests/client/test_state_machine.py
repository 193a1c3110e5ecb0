"""Whatever befalls a client, each frame has one outcome: that of a run with no mishap."""

import asyncio
import time

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from keepsight import KeepsightError
from keepsight_service.client import Frame
from keepsight_service.protocol import Header
from keepsight_service.sessions import Session, TrackerConfig
from tests.client.drivers import INTERRUPTED, AsyncDriver
from tests.client.link import Link
from tests.support.clips import moving

PATIENCE = st.none() | st.integers(0, 8)
CHANGES = st.sampled_from([{"0": (100, 80, 50, 40)}, {"car": (20, 30, 40, 30)}, {"car": None}])
KINDS = st.sampled_from(["quick"] * 5 + ["slow", "junk"]) | CHANGES


def outcome_of(call):
    try:
        result = call()
    except KeepsightError as error:
        return error.code
    return result if result in (None, INTERRUPTED) else (result.seq, result.targets)


class Unbroken:
    """Hands out a clip's frames, back and forth, and tracks each with no client in the way."""

    def __init__(self, clip):
        self._frames = clip.frames + clip.frames[-2:0:-1]
        self._session = Session.open(clip.frames[0], [clip.box], TrackerConfig())
        self.outcomes = []

    def next_frame(self, kind):
        image = b"junk" if kind == "junk" else self._image(self._session.seq + 1)
        return self._track(Frame(image, set=kind if isinstance(kind, dict) else None))

    def correction(self, changes):
        seq = self._session.seq
        return self._track(Frame(self._image(seq), seq, set=changes))

    def _image(self, seq):
        return self._frames[seq % len(self._frames)]

    def _track(self, frame):
        header = Header(seq=frame.seq, set=frame.set)
        self.outcomes.append(outcome_of(lambda: self._session.step(frame.image, header)))
        return frame


class Mishaps(RuleBasedStateMachine):
    def __init__(self, driver_type, url, clip):
        super().__init__()
        self.link = Link(url)
        self.driver = driver_type(self.link.url, clip.frames[0], clip.box)
        self.unbroken = Unbroken(clip)
        self.outcomes = []
        self.results = None

    @initialize(kinds=st.lists(KINDS, min_size=1, max_size=9), asynchronous=st.booleans())
    def make_camera(self, kinds, asynchronous):
        def camera():
            while True:
                for kind in kinds:
                    time.sleep(0.005 * (kind == "slow"))
                    yield self.unbroken.next_frame(kind)

        async def async_camera():
            while True:
                for kind in kinds:
                    await asyncio.sleep(0.005 * (kind == "slow"))
                    yield self.unbroken.next_frame(kind)

        asynchronous &= isinstance(self.driver, AsyncDriver)
        self.camera = async_camera() if asynchronous else camera()

    @rule(depth=st.sampled_from([None, 1, 2, 4, 16]), waits=st.lists(PATIENCE, min_size=1))
    def stream(self, depth, waits):
        for patience in waits[:8]:
            self.results = self.results or self.driver.session.stream(self.camera, depth=depth)
            outcome = self._record(self.driver.next, self.results, patience)
            if not isinstance(outcome, tuple) and not isinstance(self.driver, AsyncDriver):
                self.results = None  # an exception ends a generator

    @precondition(lambda self: self.results)
    @rule()
    def leave_the_stream(self):
        self.results = None

    @rule(kind=KINDS, patience=PATIENCE)
    def update(self, kind, patience):
        self._settle()
        frame = self.unbroken.next_frame(kind)
        self._record(self.driver.update, frame.image, patience, set=frame.set)

    @rule(changes=CHANGES, patience=PATIENCE)
    def correct_the_last_frame(self, changes, patience):
        self._settle()
        frame = self.unbroken.correction(changes)
        self._record(self.driver.update, frame.image, patience, seq=frame.seq, set=changes)

    @rule()
    def drop_the_connection(self):
        self.link.cut()

    @rule(direction=st.sampled_from(["up", "down"]), packets=st.integers(0, 3))
    def drop_the_connection_soon(self, direction, packets):
        self.link.cut_after(direction, packets)

    @invariant()
    def outcomes_so_far_are_right(self):
        assert self.outcomes == self.unbroken.outcomes[: len(self.outcomes)]

    def teardown(self):
        with self.link, self.driver:
            self._settle()
        assert self.outcomes == self.unbroken.outcomes

    def _settle(self):
        self.results = None
        while self._record(self.driver.next, self.driver.session.stream([])):
            pass

    def _record(self, call, *arguments, **fields):
        outcome = outcome_of(lambda: call(*arguments, **fields))
        if outcome not in (None, INTERRUPTED):
            self.outcomes.append(outcome)
        return outcome


def test_each_frame_has_the_outcome_of_an_unbroken_run(driver_type, server_url, clip):
    moving(clip.boxes)
    # Where a timeout lands varies from run to run, so a failure can't be shrunk.
    options = settings(max_examples=20, stateful_step_count=20, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Mishaps(driver_type, server_url, clip), settings=options)
