"""What several benchmarks need: models, tuning jobs, a reference, and the timing of engines."""
