"""The command line, with a sweep's trials trained one by one in its own process. All but Ray is as in a real launch.

Starting Ray and its workers is most of a small sweep's time, so tests that are not about Ray do without it.
"""

import itertools
from unittest.mock import patch

from sweeps import cli
from sweeps.cluster.attempt import Attempt
from sweeps.launch import launch
from sweeps.record.messages import AttemptLost, Message
from sweeps.record.storage import MARKER, Storage, signature
from sweeps.search.blame import Fleet, Health
from sweeps.search.dispatch import Dispatcher
from sweeps.search.estimate import Estimator


class ThisProcess(Fleet):
    def capacity(self):
        return 1

    def health(self, node):
        return Health.SOUND

    def check(self, node, fault=None):
        pass

    def progressed(self, node):
        pass


def _train(this_launch, planner):
    record = this_launch.record
    Storage.of(record).write(MARKER, signature(record.folder).encode())
    dispatcher = Dispatcher(record, planner, this_launch.progress, ThisProcess(), gpu=False)
    with this_launch.progress.following(record, Estimator(record, lambda: 1)):
        for slot in map(str, itertools.count()):
            job = dispatcher.next_job(slot)
            if job is None:
                break
            _work(dispatcher, slot, Attempt(job, this_launch.checked.datasets, this_launch.checked.sources))
    this_launch.error = dispatcher.error


def _work(dispatcher, slot, attempt):
    message = Message("this process")
    try:
        while dispatcher.on_message(slot, message):
            message = Message.from_json(Message(message.node, attempt.work()).to_json())
    except AttemptLost as loss:
        dispatcher.on_loss(slot, loss)


def training_here():
    """A context in which launches train in this process."""
    return patch.object(launch._Launch, "_train", _train)


if __name__ == "__main__":
    with training_here():
        cli.main()
