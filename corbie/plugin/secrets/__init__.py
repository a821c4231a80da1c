"""Handles to secrets, where they have gone, and masking what comes back."""
