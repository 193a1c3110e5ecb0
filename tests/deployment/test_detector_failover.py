"""A session fed by a detector gives the results of an unbroken run, though its replica dies."""

from itertools import islice

from keepsight import Detections, MultiTracker
from keepsight.evaluation.crowd import Crowd
from keepsight_service.client import Client, Frame
from keepsight_service.protocol import Target
from tests.support.programs import wait_until
from tests.support.servers import metric

IMAGES, TRUTH = zip(*islice(Crowd((160, 120)).passers_by(every=20), 150), strict=True)
PERIOD, LATENESS = 10, 14
CHECKPOINT, CRASH = 52, 58  # a late run describes frame 50, and comes after both


def frame(seq):
    """One detector's run is late, and the next is on time, so they also come out of order."""
    late = seq - LATENESS
    described = late if late % (2 * PERIOD) == PERIOD else None if seq % (2 * PERIOD) else seq
    if described is None or described < 0:
        return Frame(IMAGES[seq])
    truth = TRUTH[described]
    found = Detections(truth.values(), labels=[name % 2 for name in truth], seq=described)
    return Frame(IMAGES[seq], detections=found)


def unbroken_results():
    tracker = MultiTracker()
    for each in map(frame, range(len(IMAGES))):
        targets = tracker.update(each.image, detections=each.detections)
        yield [Target(*target) for target in targets], tracker.removed


def test_kill_9_while_detections_are_on_their_way(cluster):
    with Client(cluster.url) as client, client.open(IMAGES[0]) as session:

        def send(start, end):
            return list(session.stream(map(frame, range(start, end))))

        results = send(1, CHECKPOINT)
        (victim,) = (each for each in cluster.replicas if metric(each.url, "keepsight_sessions"))
        last = session.seq  # sent again, it only asks for its result
        wait_until(lambda: session.update(IMAGES[last], seq=last).checkpoint == last)
        results += send(CHECKPOINT, CRASH)
        victim.kill()
        results += send(CRASH, len(IMAGES))
    victim.start()

    assert [(each.targets, each.removed) for each in results] == list(unbroken_results())[1:]
    assert any(each.removed for each in results[CRASH:])
