"""Real agents under real instrumentation, against a scripted model."""
