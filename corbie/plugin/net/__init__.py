"""Connections that the guard has checked, and HTTP over them."""
