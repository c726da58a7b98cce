"""An MCP server on stdio with one tool, `whoami`, which answers with the GOALD_GOAL that the server was given."""

import json
import os
import sys

for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": (request.get("params") or {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "stub", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "whoami", "description": "Who", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"serving {os.environ.get('GOALD_GOAL')}"}]},
    }
    if "id" in request:
        known = request["method"] in results
        answer = {"result": results[request["method"]]} if known else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
