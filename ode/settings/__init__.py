"""Settings, read from the environment: one class for each subject."""
