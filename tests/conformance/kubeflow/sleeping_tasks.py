"""A PySpark job with as many tasks as its argument says, each of which takes ten seconds."""

import sys
import time

from pyspark import SparkContext


def work(number):
    time.sleep(10)
    return number


tasks = int(sys.argv[1])
with SparkContext() as spark:
    print(f"The sum is {spark.range(tasks, numSlices=tasks).map(work).sum()}.", flush=True)
