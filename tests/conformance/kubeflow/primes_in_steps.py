"""A PySpark job that counts primes at the pace of a test, which makes files in the folder that it names.

Every task waits for `work`, so the job wants all the executors that it can get. It then idles until `end`.
"""

import math
import sys
import time
from pathlib import Path

from pyspark import SparkContext

LIMIT, TASKS = 100_000, 80


def wait_for(signal):
    while not signal.exists():
        time.sleep(0.2)


def count_primes(numbers):
    wait_for(signals / "work")
    yield sum(all(n % divisor for divisor in range(2, math.isqrt(n) + 1)) for n in numbers)


signals = Path(sys.argv[1])
with SparkContext() as spark:
    count = sum(spark.range(2, LIMIT, numSlices=TASKS).mapPartitions(count_primes).collect())
    print(f"Spark {spark.version} says: There are {count} primes below {LIMIT}.", flush=True)
    wait_for(signals / "end")
