# A job of docs/tutorial.md. It needs 3 of the queue's 4 CPUs.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: report
  labels:
    kueue.x-k8s.io/queue-name: analytics
    kueue.x-k8s.io/priority-class: urgent
spec:
  suspend: true
  type: Scala
  sparkVersion: "4.0.4"
  image: apache/spark:4.0.4
  mainClass: org.apache.spark.examples.SparkPi
  mainApplicationFile: local:///opt/spark/examples/jars/spark-examples.jar
  driver: {cores: 1, memory: 1g}
  executor: {instances: 2, cores: 1, memory: 1g}
