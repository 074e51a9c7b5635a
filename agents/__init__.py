"""The steps of the flow, each declared once with the topics it reads and writes."""
