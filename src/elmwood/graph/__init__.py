"""Penalties that follow a graph of nearest neighbours."""
