"""The PySpark job of these scenarios. It keeps its executors busy until a test lets it finish."""

from pathlib import Path

SCRIPT = Path(__file__).parents[1].absolute() / "kubeflow/primes_in_steps.py"
ANSWER = "There are 9592 primes below 100000."


def let_it_finish(tenant, process):
    """The job's argument must be the tenant's directory. `process` is what waits for the job."""
    for signal in ("work", "end"):
        (tenant.directory / signal).touch()
    tenant.succeeds(process)
