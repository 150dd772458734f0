"""Models whose sizes stay open, on a mix of requests of many sizes."""
