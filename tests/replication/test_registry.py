"""Any replica serves any session."""

from tests.support.programs import wait_until
from tests.support.replicas import post, url_of
from tests.support.servers import metric
from tests.support.wire import ask, box_in, open_session, receive, stream


def test_frames_may_alternate_between_replicas(replica, clip):
    replicas = replica(), replica()
    path = open_session(replicas[0], clip)
    results = [
        replicas[index % 2].post(f"{path}/frames", content=jpeg).json()
        for index, jpeg in enumerate(clip.jpegs[1:])
    ]
    assert list(map(box_in, results)) == clip.jpeg_boxes
    assert sorted(metric(url_of(http), "keepsight_sessions") for http in replicas) == [0, 1]


def test_a_stream_on_another_replica_takes_over(replica, clip):
    first, second = replica(), replica()
    path = open_session(first, clip)
    with stream(url_of(first), f"{path}/stream") as old:
        result = ask(old, clip.jpegs[1])
        with stream(url_of(second), f"{path}/stream?resume=0") as new:
            assert receive(new)["missed"] == [result]
            assert receive(old)["code"] == "taken_over"


def test_reading_a_session_elsewhere_is_current_and_leaves_its_stream(replica, clip):
    first, second = replica(), replica()
    path = open_session(first, clip)
    with stream(url_of(first), f"{path}/stream") as socket:
        ask(socket, clip.jpegs[1])
        assert second.get(path).json()["seq"] == 1
        assert ask(socket, clip.jpegs[2])["seq"] == 2


def test_a_session_closed_on_one_replica_is_gone_from_all(replica, clip):
    first, second = replica(), replica()
    path = open_session(first, clip)
    assert second.delete(path).status_code == 204
    assert [http.get(path).status_code for http in (first, second)] == [404, 404]


def test_an_expired_session_is_gone_from_all(replica, clip):
    first, second = replica(idle_seconds=0.2), replica()
    path = open_session(first, clip)
    wait_until(lambda: first.get(path).status_code == 404)
    assert second.get(path).status_code == 404


def test_a_replica_without_room_leaves_the_session_with_its_owner(replica, clip):
    owner, full = replica(), replica(max_sessions=1)
    path = open_session(owner, clip)
    open_session(full, clip)
    with stream(str(owner.base_url), f"{path}/stream") as socket:
        assert post(full, path, clip.jpegs[1]).json()["code"] == "server_full"
        assert ask(socket, clip.jpegs[1])["seq"] == 1
