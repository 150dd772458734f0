"""Tells the user what stays in PyTorch."""

import logging

_logger = logging.getLogger("tensor_tuned")
_said: set[str] = set()


def say_once(message: str, detail: str = "") -> None:
    """Not a Python warning, which a filter could turn into a failure of a call that has a right result."""
    if message not in _said:
        _said.add(message)
        _logger.warning("tuned: %s%s", message, detail and f": {detail}")
