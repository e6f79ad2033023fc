"""The dashboard's queries and the alerts, on a real Prometheus. Kueue is scripted."""

import json
import shutil
from string import Template

import pytest
import urllib3
import yaml

from tests.conftest import ROOT
from tests.harness.usher import event_about, event_of_type
from tests.telemetry.test_server import post, serving
from usher_cli.sandbox.process import LOOPBACK, Process, free_port, poll
from usher_functions.events import PING

MONITORING = ROOT / "deploy/monitoring"

pytestmark = pytest.mark.skipif(not shutil.which("prometheus"), reason=".ci/run installs Prometheus")


@pytest.fixture
def prometheus(tmp_path):
    """Yield the port that it scrapes, and a function that evaluates a query."""
    scraped, port = free_port(), free_port()
    (tmp_path / "rules.yaml").write_text(
        yaml.safe_dump(yaml.safe_load((MONITORING / "alerts.yaml").read_text())["spec"])
    )
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [{"job_name": "usher", "static_configs": [{"targets": [f"{LOOPBACK}:{scraped}"]}]}],
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    command = ["prometheus", f"--config.file={tmp_path}/config.yaml", f"--storage.tsdb.path={tmp_path}/data"]

    def query(expression):
        url, fields = f"http://{LOOPBACK}:{port}/api/v1/query", {"query": expression}
        answer = urllib3.request("GET", url, fields=fields, retries=urllib3.Retry(50, backoff_max=0.2)).json()
        assert answer["status"] == "success", answer
        return {
            " ".join(each["metric"].values()): float(each["value"][1]) for each in answer["data"]["result"]
        }

    with Process("Prometheus", [*command, f"--web.listen-address={LOOPBACK}:{port}"], tmp_path / "log"):
        yield scraped, query


def test_every_panel_has_data_and_both_stalls_raise_their_alerts(ns, kueue, operator, steps, prometheus):
    scraped, query = prometheus
    ns.flavor("any")
    steps.started("starting", admission={"ago": 1000})
    steps.running("evicted")
    kueue.write("evicted", [("Evicted", True, "Preempted")], ago=1300)
    steps.with_driver()
    _, extra, _ = steps.spark.request(3)
    kueue.admit(
        extra, usage={"executor": {"cpu": "1", "memory": "2Gi"}}, flavors={"executor": "any"}, ago=3600
    )
    steps.usher.notify(ns.workload(extra))
    kueue.evict(extra)

    address = {"OTEL_EXPORTER_PROMETHEUS_HOST": LOOPBACK, "OTEL_EXPORTER_PROMETHEUS_PORT": str(scraped)}
    with serving(ns, **address) as functions:
        pod = ns.pod(extra)
        for event in (event_about(ns.workload(extra)), event_about(pod, "delete"), event_of_type(PING)):
            assert post(functions, event) == 204

        alerts = 'count by (alertname, cluster_queue) (ALERTS{cluster_queue!=""})'
        assert poll(lambda: len(query(alerts)) == 2, 60), query(alerts)
        assert set(query(alerts)) == {
            "UsherJobHeldWithoutProgress shared",
            "UsherEvictionNotCompleting shared",
        }
        panels = {
            each["title"]: query(Template(each["targets"][0]["expr"]).substitute(queue=".*", __range="24h"))
            for each in json.loads((MONITORING / "dashboard.json").read_text())["panels"]
        }
    assert [title for title, series in panels.items() if not series] == []
    assert panels["Executors running"] == {"usher:executors shared running": 1}
    assert panels["Executors waiting"] == {"usher:executors shared waiting": 1}
    assert panels["Executors preempted in 10 minutes"] == {"usher:executors_preempted:increase10m shared": 1}
    assert panels["CPU-hours, guaranteed and extra"] == {"extra": pytest.approx(1, rel=0.05)}
    assert panels["Memory GiB-hours by namespace"] == {ns.name: pytest.approx(2, rel=0.05)}
