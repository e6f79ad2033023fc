"""Runs one SparkKubernetesOperator task, under Airflow's own Python. It plays the scheduler and the worker.

The arguments are the namespace and the application's file. KUBECONFIG names the cluster.
"""

import logging
import os
import sys
from types import SimpleNamespace

from airflow.providers.cncf.kubernetes.operators.spark_kubernetes import SparkKubernetesOperator
from airflow.sdk import DAG
from kubernetes import config

namespace, application = sys.argv[1:]
logging.basicConfig(level=logging.INFO)
# One of the operator's clients takes the process's default cluster, and not its connection's.
config.load_kube_config(os.environ["KUBECONFIG"])

with DAG("reports") as dag:
    task = SparkKubernetesOperator(
        task_id="job",
        namespace=namespace,
        application_file=application,
        config_file=os.environ["KUBECONFIG"],
        in_cluster=False,
        random_name_suffix=False,
        delete_on_termination=False,
        # The sandbox serves no logs.
        get_logs=False,
    )
instance = SimpleNamespace(
    dag_id=dag.dag_id, task_id=task.task_id, map_index=-1, try_number=1, xcom_push=lambda **_: None
)
task.execute({"dag": dag, "task": task, "ti": instance, "task_instance": instance, "run_id": "manual"})
