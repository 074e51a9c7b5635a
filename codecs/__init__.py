"""Bytes to values and back: J2735, its envelopes, and log and capture files."""
