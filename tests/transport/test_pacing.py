import asyncio

from keepsight_service.transport.pacing import Pacer

LARGE = 256 * 1024


class Reader:
    def __init__(self, resumed):
        self.paused, self._resumed = False, resumed

    def pause_reading(self, _):
        self.paused = True

    def resume_reading(self, _):
        self.paused = False
        self._resumed.append(self)


def test_large_senders_take_turns_in_order_and_a_small_one_never_waits():
    async def flood():
        pacer, resumed = Pacer(), []
        *senders, probe = (Reader(resumed) for _ in range(101))
        for sender in senders:
            pacer.note_read(sender, LARGE)
        pacer.note_read(probe, 80)
        waiting = [sender for sender in senders if sender.paused]
        assert len(waiting) > 80
        assert not probe.paused

        await asyncio.sleep(0)
        assert 0 < len(resumed) < 10
        for _ in senders:
            await asyncio.sleep(0)
        assert resumed == waiting
        pacer.note_read(probe, LARGE)
        assert not probe.paused

    asyncio.run(flood())
