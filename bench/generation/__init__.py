"""Generating text: decoders with 4-bit weights and a cache, and Whisper."""
