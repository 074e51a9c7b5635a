"""Unaligned PER for the types of SAE J2735, all driven by the table in j2735.json."""
