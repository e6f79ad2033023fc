"""Replicas of the function behind a Broker that loses and repeats events."""

import os
import signal
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager

from usher_cli.sandbox.functions import run_functions
from usher_functions.standalone.broker import Broker
from usher_functions.standalone.events import NO_ANSWER, RESOURCE_PREFIX, Answer, Sink

_REPLICAS = 3
_LOST, _REPEATED = 0.1, 0.1
_LATEST_REPEAT_SECONDS = 5
_LATEST_KILL_SECONDS = 0.05
# The played operators answer a hold within seconds, and pods stop as fast. With the default waits, a few
# deleted jobs or stray pods would keep the queues idle for most of a run.
_SETTINGS = {"USHER_HOLD_ANSWER_SECONDS": "15", "USHER_EVICTION_SECONDS": "20"}


class Replica:
    def __init__(self, environment):
        self._cleanup = ExitStack()
        self.server = self._cleanup.enter_context(run_functions(environment))
        self.sink = Sink(self.server.url, connections=8)

    def kill(self):
        """Sends SIGKILL to the server and its worker, which have a process group of their own."""
        os.killpg(os.getpgid(self.server.pid), signal.SIGKILL)

    def close(self):
        self._cleanup.close()


class Replicas:
    """Stands in for the Broker's one sink, and sends each request to a random replica."""

    def __init__(self, environment, random):
        self._environment, self._random = environment, random
        self._serving = [Replica(environment) for _ in range(_REPLICAS)]
        self._wanted_kills, self._lock, self._restarts = threading.Semaphore(0), threading.Lock(), []
        self.only_sweeps = False
        self.kills = 0

    def kill_one(self):
        """Kills the next replica that is caught with a request unanswered, and starts another."""
        self._wanted_kills.release()

    def send(self, message):
        if self.only_sweeps and message.headers["ce-type"].startswith(RESOURCE_PREFIX):
            return Answer(204)
        with self._lock:
            if not self._serving:
                return Answer(NO_ANSWER)
            replica, answered = self._random.choice(self._serving), threading.Event()
            if not self.only_sweeps and self._wanted_kills.acquire(blocking=False):
                self._restarts.append(threading.Thread(target=self._replace, args=(replica, answered)))
                self._restarts[-1].start()
        answer = replica.sink.send(message)
        answered.set()
        return answer

    def _replace(self, replica, answered):
        is_late = answered.wait(self._random.uniform(0, _LATEST_KILL_SECONDS))
        with self._lock:
            if is_late or replica not in self._serving:
                self._wanted_kills.release()
                return
            replica.kill()
            self._serving.remove(replica)
            self.kills += 1
        replica.close()
        self._serving.append(Replica(self._environment))

    def check(self):
        """Raises if a replica has exited by itself."""
        with self._lock:
            for replica in self._serving:
                replica.server.check()

    def close(self):
        with self._lock:
            self.only_sweeps = True
        for restart in self._restarts:
            restart.join()
        for replica in self._serving:
            replica.close()


class UnreliableBroker(Broker):
    def __init__(self, replicas, warn, random):
        super().__init__("http://127.0.0.1", warn)
        self._sink = self.replicas = replicas
        self._random = random
        self.faults = Counter()

    def publish_unreliably(self, event):
        chance = self._random.random()
        if chance < _LOST:
            self.faults["lost events"] += 1
            return
        self.publish(event)
        if chance < _LOST + _REPEATED:
            self.faults["repeated events"] += 1
            # Half of the copies race with the original, and half bring old news.
            delay = self._random.choice([0, self._random.uniform(0, _LATEST_REPEAT_SECONDS)])
            threading.Timer(delay, self.publish, [event]).start()


@contextmanager
def unreliable_replicas(environment, warn, random):
    with UnreliableBroker(Replicas(environment | _SETTINGS, random), warn, random) as broker:
        yield broker, broker.publish_unreliably
