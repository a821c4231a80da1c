"""The bundled plugins, one module each."""
