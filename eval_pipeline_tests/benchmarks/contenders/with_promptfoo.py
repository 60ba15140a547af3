"""promptfoo with its default database, and no cache, table or telemetry. It needs Node.js 22.22 or later."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

cases, concurrency, program = sys.argv[1:]
config = {
    "prompts": ["{{text}}"],
    "providers": [{"id": "anthropic:messages:claude-haiku-4-5", "config": {"max_tokens": 50}}],
    "tests": [
        {"vars": {"text": f"message {n}"}, "assert": [{"type": "equals", "value": "ok" if n % 10 else "no"}]}
        for n in range(int(cases))
    ],
}
Path("promptfooconfig.json").write_text(json.dumps(config), encoding="utf-8")
offline = {
    f"PROMPTFOO_DISABLE_{name}": "1" for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
}
at_once = ["--max-concurrency", concurrency] if int(concurrency) else []
said = subprocess.run(
    [program, "eval", "--no-cache", "--no-table", "--no-progress-bar", *at_once],
    env=os.environ
    | offline
    | {"PROMPTFOO_CONFIG_DIR": str(Path.cwd().parent / "promptfoo"), "NO_COLOR": "1"},
    stdout=subprocess.PIPE,
    text=True,
).stdout
counts = {kind: int(n.replace(",", "")) for n, kind in re.findall(r"([\d,]+) (passed|failed)", said)}
print(sum(counts.values()) if counts else sys.exit(said))
