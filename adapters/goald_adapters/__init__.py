MCP_SERVER = "goald"  # The name under which agent CLIs know goald's MCP server.
