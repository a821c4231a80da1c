"""The driver for one computer: SQLite, a blob directory and a pool of workers."""
