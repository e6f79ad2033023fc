"""`usher serve`, and its stand-ins for Knative's Broker and ApiServerSource."""

import json
import queue
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from usher_cli.commands.demo import objects
from usher_cli.main import usher
from usher_cli.sandbox.job_status import JobStatus
from usher_cli.sandbox.process import poll
from usher_core.client.cluster import Cluster
from usher_core.model import errors
from usher_core.model.resources import PRIORITY_CLASSES, WORKLOAD_PRIORITY_CLASSES, Ref, Resource
from usher_core.model.settings import Settings
from usher_functions.standalone.broker import Broker, Limits
from usher_functions.standalone.events import PING, change_event, ping_event
from usher_functions.standalone.feed import Sweeper, feeding
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import Subscription, subscriptions

USHER = Path(sys.executable).with_name("usher")
EXAMPLE = Path(__file__).parents[2] / "examples/captures/queue-and-admit.jsonl"
QUICK = Limits(concurrency=2, retries=2, first_delay_seconds=0.001)
CLASSES = Subscription(WORKLOAD_PRIORITY_CLASSES, "")
REPLY = (200, {"ce-id": "2", "ce-type": "more", "ce-source": "test", "ce-specversion": "1.0"})


@pytest.fixture
def box(swept_sandbox, monkeypatch):
    # Other tests put other namespaces under the admission policy.
    monkeypatch.setenv("USHER_NAMESPACES", "default")
    return swept_sandbox


@contextmanager
def function(answer):
    """An HTTP server that gives `answer()`, and notes each event's type and client port."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            seen.append((self.headers["ce-type"], self.client_address[1]))
            status, headers = answer()
            self.send_response_only(status)
            for name, value in {**headers, "content-length": "0"}.items():
                self.send_header(name, value)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


DELIVERIES = {
    "204 ends it": ([(204, {})], [PING], []),
    "503 is delivered again": ([(503, {}), (204, {})], [PING, PING], []),
    "400 is dropped at once": ([(400, {})], [PING], [f"Dropped {PING} after HTTP 400 on try 1."]),
    "retries run out": ([(503, {})] * 3, [PING] * 3, [f"Dropped {PING} after HTTP 503 on try 3."]),
    "a reply is delivered, with retries": ([REPLY, (503, {}), (204, {})], [PING, "more", "more"], []),
}


@pytest.mark.parametrize(("answers", "types", "warnings"), DELIVERIES.values(), ids=list(DELIVERIES))
def test_delivery(answers, types, warnings):
    warned = []
    with function(iter(answers).__next__) as (url, seen), Broker(url, warned.append, QUICK) as broker:
        broker.publish(ping_event())
        assert broker.drain(30)
    assert ([event_type for event_type, _ in seen], warned) == (types, warnings)


def test_connections_are_few_and_kept():
    with function(lambda: (204, {})) as (url, seen), Broker(url, print, QUICK) as broker:
        for _ in range(50):
            broker.publish(ping_event())
        assert broker.drain(30)
    assert len(seen) == 50
    assert len({port for _, port in seen}) <= QUICK.concurrency


def test_a_waiting_retry_holds_up_no_other_event():
    limits = Limits(concurrency=1, first_delay_seconds=3600)
    with function(iter([(503, {}), (204, {})]).__next__) as (url, seen), Broker(url, print, limits) as broker:
        broker.publish(ping_event())
        assert poll(lambda: len(seen) == 1, 30)
        broker.publish({**ping_event(), "type": "other"})
        assert poll(lambda: len(seen) == 2, 30)
    assert seen[1][0] == "other"


def test_a_full_backlog_makes_the_sender_wait():
    answers = queue.Queue()
    with function(answers.get) as (url, seen), Broker(url, print, Limits(backlog_bytes=1)) as broker:
        broker.publish(ping_event())
        sender = threading.Thread(target=broker.publish, args=(ping_event(),))
        sender.start()
        sender.join(0.2)
        assert sender.is_alive()
        answers.put((204, {}))
        answers.put((204, {}))
        assert poll(lambda: len(seen) == 2, 30)


def test_a_sweep_ends_only_with_its_last_request_and_starts_over_after_a_failure():
    answers = queue.Queue()
    with function(answers.get) as (url, seen):
        sweeper = Sweeper(url, 3600, print)
        sweeper.start()
        for answer in (REPLY, (503, {}), REPLY):
            answers.put(answer)
        assert poll(lambda: len(seen) == 4, 30)
        assert (sweeper.ended, bool(sweeper.unanswered_since)) == (None, True)
        answers.put((204, {}))
        assert poll(lambda: sweeper.ended, 30)
        assert sweeper.unanswered_since is None
        sweeper.stop()
    assert [event_type for event_type, _ in seen] == [PING, "more", PING, "more"]


def test_a_watch_that_expires_brings_a_sweep(box):
    expire = threading.Event()

    class Expiring(Cluster):
        def watch(self, *arguments):
            if not expire.is_set():
                expire.wait()
                raise errors.Expired("too old")
            return super().watch(*arguments)

    cluster = Expiring.from_kubeconfig(box.kubeconfig)
    with (
        function(lambda: (204, {})) as (url, seen),
        feeding(url, cluster, Settings(), [CLASSES], 3600, print) as feed,
    ):
        assert poll(lambda: feed.sweeper.ended, 30)
        expire.set()
        assert poll(lambda: [event_type for event_type, _ in seen] == [PING, PING], 30)


def test_draining_delivers_the_backlog_with_its_retries(box):
    with (
        function(lambda: (204 if len(seen) > 2 else 503, {})) as (url, seen),
        feeding(url, box.cluster, Settings(), [CLASSES], 3600, print) as feed,
    ):
        feed.broker.publish({**ping_event(), "type": "other"})
        assert feed.drain(30)
        assert len(seen) > 2


def test_events_have_the_attributes_of_knatives_own():
    resources = {s.resource.api_version + s.resource.kind: s.resource for s in subscriptions()}
    for real in map(json.loads, EXAMPLE.read_text().splitlines()):
        resource = resources[real["apiversion"] + real["kind"]]
        ours = change_event(real["source"], real["type"].rpartition(".")[2], resource, real["data"])
        assert {**ours, "id": real["id"], "time": real["time"]} == real


def test_absent_and_forbidden_resources_are_skipped_with_a_line_each(box):
    classes = WORKLOAD_PRIORITY_CLASSES.qualified_name
    box.kubectl("create", "clusterrole", "watcher", "--verb=list,watch", f"--resource={classes}")
    box.kubectl("create", "clusterrolebinding", "watcher", "--clusterrole=watcher", "--user=watcher")
    watcher = Cluster.from_kubeconfig(box.kubeconfig_for("watcher"))
    question = "auth", "can-i", "list", classes, "--as=watcher"
    assert poll(lambda: box.kubectl(*question, check=False).returncode == 0, 30)
    absent = Resource("example.com", "v1", "Absent", "absents")
    warned = []
    for cluster, resource in ((watcher, PRIORITY_CLASSES), (box.cluster, absent)):
        source = Source(cluster, print, warned.append)
        source.start([Subscription(resource, ""), CLASSES])
        source.stop()
    assert warned == [
        "Skipping priorityclasses.scheduling.k8s.io until RBAC allows list and watch in all namespaces.",
        "Skipping absents.example.com until its CRD is installed.",
    ]


def test_a_broken_watch_resumes_where_it_was(box):
    class Flaky(Cluster):
        def watch(self, *arguments):
            yield next(super().watch(*arguments))
            raise errors.Unavailable("cut")

    objects.create_class(box.cluster, "earlier", 1)
    events = queue.Queue()
    source = Source(Flaky.from_kubeconfig(box.kubeconfig), events.put, print)
    source.start([CLASSES])
    objects.create_class(box.cluster, "brief", 1)
    box.cluster.delete(Ref(WORKLOAD_PRIORITY_CLASSES, "", "brief"), None)
    got = [events.get(timeout=30) for _ in range(2)]
    source.stop()
    assert [(e["type"].rpartition(".")[2], e["name"]) for e in got] == [("add", "brief"), ("delete", "brief")]


def test_watch_queues_old_and_new_applications_in_the_chosen_context(box, tmp_path):
    config = yaml.safe_load(box.kubeconfig.read_text())
    context, config["current-context"] = config["current-context"], "another"
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    objects.create_class(box.cluster, "served", 7)
    objects.submit(box.cluster, "old", "served", 1, "1g")

    def queued(name):
        return poll(lambda: JobStatus.read(box.cluster, objects.job_ref(name)).state == "Pending", 60)

    command = [
        USHER,
        "serve",
        "--watch",
        "--port=0",
        f"--kubeconfig={tmp_path / 'config'}",
        f"--context={context}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as serve:
        try:
            assert queued("old")
            objects.submit(box.cluster, "new", "served", 1, "1g")
            assert queued("new")
            # The sweep that queued the old one logs only when it ends.
            assert PING in (json.loads(line).get("event_type") for line in serve.stdout)
        finally:
            serve.terminate()
        serve.stdout.read()
    assert serve.returncode == 0


def test_a_port_in_use_is_refused(box):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(usher, ["serve", f"--port={port}", f"--kubeconfig={box.kubeconfig}"])
    assert result.exit_code == 1
    assert f"Cannot listen on 127.0.0.1:{port}" in result.stderr
