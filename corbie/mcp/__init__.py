"""The MCP server, through which an assistant reads the manual and tries what it writes."""
