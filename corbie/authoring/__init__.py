"""What helps a person or an assistant to write a machine."""
