import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil

from keepsight_service.resources.handover import Mailbox, WorkQueue
from tests.support.programs import wait_until


def test_the_least_job_comes_first_and_closing_loses_none():
    queue = WorkQueue(1)
    for number in (3, 1, 2):
        queue.put((number,))
    queue.close()
    assert list(iter(queue.get, None)) == [(1,), (2,), (3,)]


def test_each_job_wakes_a_thread_of_its_own():
    queue, together, done = WorkQueue(3), threading.Barrier(3, timeout=20), []

    def work():
        for job in iter(queue.get, None):
            together.wait()
            done.append(job)

    with ThreadPoolExecutor(3) as pool:
        threads = [pool.submit(work) for _ in range(3)]
        try:
            for number in range(300):
                queue.put((number,))
                if number % 3 == 2:
                    wait_until(lambda count=number + 1: len(done) == count)
        finally:
            queue.close()
    assert [each.result() for each in threads] == [None] * 3
    assert sorted(done) == [(number,) for number in range(300)]


def test_a_closed_queue_leaves_no_file_open():
    before, queue = psutil.Process().num_fds(), WorkQueue(2)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            pool.submit(queue.get)
        queue.close()
    assert psutil.Process().num_fds() <= before


def test_the_loop_makes_every_threads_calls_in_order_and_none_after_closing():
    calls = {sender: [] for sender in range(4)}

    def post(mailbox, sender):
        for number in range(5000):
            mailbox.post(lambda n: calls[sender].append((n, threading.current_thread())), number)

    async def run():
        await (mailbox := Mailbox()).open()
        await asyncio.gather(*(asyncio.to_thread(post, mailbox, sender) for sender in calls))
        await asyncio.to_thread(wait_until, lambda: sum(map(len, calls.values())) == 20_000)
        mailbox.close()
        post(mailbox, 0)
        await asyncio.sleep(0.01)

    asyncio.run(run())
    expected = [(number, threading.current_thread()) for number in range(5000)]
    assert all(made == expected for made in calls.values())
