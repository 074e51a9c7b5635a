"""From bytes that arrive to decoded JSON on a topic."""
