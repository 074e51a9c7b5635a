"""From BSMs to vehicle events: paths, the stores that they are joined with, and the four measurements."""
