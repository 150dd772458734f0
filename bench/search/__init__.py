"""Studies of the search: what its parts contribute, and how soon it converges. Start at studies.py."""
