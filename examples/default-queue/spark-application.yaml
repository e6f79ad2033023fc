# It names no queue and is not suspended. The admission policy does both, because of namespace.yaml.
# Needs a ServiceAccount `spark` in its namespace that may run executors.
apiVersion: spark.apache.org/v1
kind: SparkApplication
metadata:
  name: unedited-pi
  namespace: pipelines
spec:
  runtimeVersions:
    sparkVersion: "4.2.0"
  mainClass: org.apache.spark.examples.SparkPi
  jars: local:///opt/spark/examples/jars/spark-examples.jar
  sparkConf:
    spark.kubernetes.container.image: apache/spark:4.2.0-scala
    spark.kubernetes.authenticate.driver.serviceAccountName: spark
    spark.executor.instances: "2"
