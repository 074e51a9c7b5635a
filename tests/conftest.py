from hypothesis import settings

from tests.support.kafka import kafka  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
