"""The options and the help of `usher sandbox`. The sandbox itself is in `usher_cli.sandbox`."""

import shlex
import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click

from usher_cli.console.options import crds_option
from usher_cli.sandbox import Kueue, Sandbox, Spark, SparkOperator


@click.command()
@crds_option
@click.option(
    "--kueue-bin",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Also run this Kueue manager, with its webhooks. Pass its CRDs with --crds.",
)
@click.option(
    "--kueue-config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Kueue's configuration file. The sandbox sets its listeners and certificates.",
)
@click.option(
    "--spark",
    "with_spark",
    is_flag=True,
    help="Add a node that runs Spark's driver and executor pods as local processes. Needs pyspark and Java.",
)
@click.option(
    "--decommission-script",
    is_flag=True,
    help="Give executors /opt/decom.sh, as Spark's official images do. Implies --spark. Linux only.",
)
@click.option(
    "--spark-operator-bin",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Also run this build of Kubeflow's Spark operator, with its webhook. Implies --spark. Linux only.",
)
def sandbox(
    crds: tuple[Path, ...],
    kueue_bin: Path | None,
    kueue_config: Path | None,
    with_spark: bool,
    decommission_script: bool,
    spark_operator_bin: Path | None,
) -> None:
    """Run a throwaway Kubernetes API server on loopback.

    It is a real etcd and kube-apiserver with small CRDs for Kueue and SparkApplication. The programs come
    from KUBEBUILDER_ASSETS, else PATH, else conda-forge. Ctrl-C stops it and discards its contents. Without
    --kueue-bin nothing is admitted, and without --spark no pod runs.

    Warning: with --spark, a job's code runs on this machine as you, with an administrator's rights in the
    sandbox. Run only jobs that you trust. Other users of the machine can reach Spark's ports on loopback.

    The node of --spark needs pyspark and Java 17 or later. It runs each driver and executor that has no
    scheduling gate, whatever its selectors and requests. It ignores the image, and uses pyspark as
    /opt/spark. Other pods, sidecars and init containers do not run. `kubectl logs` and `exec` do not work:
    read logs/NAMESPACE/POD.log beside the kubeconfig.

    Usher ships neither Kueue nor the Spark operator. Take Kueue's manager and CRDs from one version that
    serves v1beta2. The operator must have spec.suspend, and needs `unshare --map-root-user --net true` to
    work.

    \b
    Examples:
      usher sandbox               # then paste the line it prints into another terminal
      usher sandbox --crds kueue/config/components/crd/bases
      usher sandbox --crds manifests.yaml --kueue-bin ./manager
      usher sandbox --crds manifests.yaml --kueue-bin ./manager --spark-operator-bin ./spark-operator
    """
    if kueue_config and not kueue_bin:
        raise click.UsageError("--kueue-config has no Kueue to configure. Add --kueue-bin.")
    kueue = Kueue(kueue_bin, kueue_config.read_bytes() if kueue_config else "") if kueue_bin else None
    spark = None
    if with_spark or decommission_script or spark_operator_bin:
        spark = replace(Spark.find(), decommission_script=decommission_script)
    operator = SparkOperator(spark_operator_bin, spark.environment) if spark and spark_operator_bin else None
    _interrupt_on(signal.SIGTERM, signal.SIGHUP)
    with (
        Sandbox(crds, progress=_say, kueue=kueue, runtime=spark, spark_operator=operator) as box,
        suppress(KeyboardInterrupt),
    ):
        click.echo(f"export KUBECONFIG={shlex.quote(str(box.kubeconfig))}")
        if kueue:
            _say(f"Kueue's log is {box.kueue.log}")
        if operator:
            _say(f"The Spark operator's logs are in {box.directory / 'spark-operator'}")
        if box.node:
            _say(f"Each pod's log is {box.node.log('NAMESPACE', 'POD')}")
        _say(f"Ready at {box.cluster.host}. Ctrl-C stops it and discards everything in it.")
        while True:
            box.check()
            time.sleep(0.5)


def _interrupt_on(*signals: signal.Signals) -> None:
    for number in signals:
        # Under nohup, SIGHUP has to stay ignored.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def _say(message: str) -> None:
    click.echo(message, err=True)
