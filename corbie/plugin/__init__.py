"""The plugin API: a call is declared once, and its body gets what is already checked."""
