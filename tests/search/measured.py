"""Objectives that report how they reached a worker. They are in a module so that workers can import them."""

import os
import signal

import numpy as np
from threadpoolctl import threadpool_info

arrivals = []


class Witness:
    """Answers with the task, and with what this process has seen."""

    def __init__(self):
        self.data = np.zeros(100_000)

    def __setstate__(self, state):
        vars(self).update(state)
        arrivals.append(1)

    def __call__(self, task):
        return task, os.getpid(), len(arrivals), {pool["num_threads"] for pool in threadpool_info()}


def die(task):
    os.kill(os.getpid(), signal.SIGKILL)
