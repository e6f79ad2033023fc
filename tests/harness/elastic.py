"""Settings for an application with dynamic allocation."""

# The driver requests a quarter of what an executor does, for which the default guarantee is one.
SMALL_DRIVER = {
    "spark.kubernetes.driver.request.cores": "250m",
    "spark.driver.memory": "512m",
    "spark.driver.memoryOverhead": "0",
    "spark.executor.memoryOverhead": "1g",
}


def dynamic(least=1, most=20, driver=SMALL_DRIVER):
    """A spec patch that both operators take. With the small driver, `least` is the guarantee."""
    settings = {"enabled": "true", "minExecutors": least, "maxExecutors": most}
    scaling = {f"spark.dynamicAllocation.{k}": str(v) for k, v in settings.items() if v is not None}
    return {"sparkConf": scaling | driver}
