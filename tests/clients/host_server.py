"""A host's SDK server, 1.x or 2.x, with a tool of its own and the memory attached.

Usage: host_server.py FOLDER DB, where FOLDER holds memory_mcp.py.
"""

import sys

sys.path.insert(0, sys.argv[1])

from memory_mcp import Memory, attach

try:
    from mcp.server import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server

server = Server("host")


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


with Memory(sys.argv[2]) as memory:
    attach(server, memory)
    server.run()
