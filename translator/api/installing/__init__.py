"""Puts translations where another program loads them from."""
