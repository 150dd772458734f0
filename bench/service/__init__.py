"""The tuning service's trial rate, and a load test of its daemon."""
