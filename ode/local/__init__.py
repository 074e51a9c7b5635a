"""Running the whole platform on one machine: Apache Kafka, the data folder and the child processes."""
