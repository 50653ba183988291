"""One conversation through the official Python SDK, 1.x or 2.x, printed as JSON.

Usage: python_client.py MODE URL, or python_client.py MODE COMMAND...; MODE is "session" for 1.x.
"""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import mcp


@asynccontextmanager
async def connected(mode, target):
    """The client, and the revision that it agreed on."""
    over_http = target[0].startswith("http://")
    server = target[0] if over_http else mcp.StdioServerParameters(command=target[0], args=target[1:])
    if mode != "session":
        async with mcp.Client(server, mode=mode) as client:
            yield client, client.protocol_version
        return
    from mcp.client.streamable_http import streamable_http_client

    transport = streamable_http_client if over_http else mcp.stdio_client
    async with transport(server) as streams, mcp.ClientSession(*streams[:2]) as session:
        yield session, (await session.initialize()).protocolVersion


async def main(mode, *target):
    async with connected(mode, list(target)) as (client, version):
        results = {
            "tools": await client.list_tools(),
            "saved": await client.call_tool("remember", {"key": "名字", "content": "用户叫张三 🎉", "tags": ["a"]}),
            "found": await client.call_tool("search", {"query": "张三"}),
            "failed": await client.call_tool("recall", {"key": "missing"}),
            "resources": await client.list_resources(),
            "templates": await client.list_resource_templates(),
            "read": await client.read_resource("memory://entry/default/名字"),
            "prompts": await client.list_prompts(),
            "prompt": await client.get_prompt("catch-up", {"namespace": "default"}),
        }
    plain = {name: result.model_dump(mode="json", by_alias=True) for name, result in results.items()}
    print(json.dumps({"version": version, **plain}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
