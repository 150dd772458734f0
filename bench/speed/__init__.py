"""How fast the generated libraries are, beside other engines and other builds. Start at suite.py."""
