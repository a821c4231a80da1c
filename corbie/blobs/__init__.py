"""Blobs: the content-addressed store, and the blobs of one job."""
