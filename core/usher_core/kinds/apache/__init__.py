"""The adapters for SparkApplication and SparkCluster of spark.apache.org."""
