"""Extreme learning machines that tune themselves and train in seconds."""
