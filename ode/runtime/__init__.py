"""Runs the flow on Faust and Kafka."""
