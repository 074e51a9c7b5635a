"""What is known about an intersection, put into words and drawings: for the report and for the live pages alike."""
