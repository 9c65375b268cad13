"""Run by .ci/small-install, in an environment without pytest or any client: each kind of router serves."""

import json
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

from tests.server import Server

ROUTERS = Path(__file__).parent / "released" / "1" / "routers"
IS_ROUTED = {
    "Anna hat 4 Äpfel und kauft 5 dazu. Wie viele Äpfel hat sie jetzt?": True,
    "Ana tiene 4 manzanas y compra 5 más. ¿Cuántas manzanas tiene ahora?": True,
    # These routers were not trained on Chinese.
    "小明有4个苹果，又买了5个。他现在有几个苹果？": False,
    "Meine Bestellung 48213 vom 12. März ist nicht angekommen": False,
}


def check(router, upstream, root):
    model = ["model=llama", "provider=vllm", f"provider.base_url={upstream.url}"]
    command = [Path(sys.executable).with_name("polyroute"), "serve", f"router={router}", "port=0", *model]
    with subprocess.Popen([*command, f"paths.root={root}"], stdout=subprocess.PIPE, text=True) as proxy:
        try:
            url = f"{proxy.stdout.readline().split()[-1]}/chat/completions"
            for text, is_routed in IS_ROUTED.items():
                body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
                with urlopen(Request(url, body, {"content-type": "application/json"})) as reply:
                    routing = json.load(reply)["polyroute"]
                assert routing.get("answer") == ("7" if is_routed else None), routing
        finally:
            proxy.terminate()


if __name__ == "__main__":
    with Server() as server:
        for name in ("verify-blend", "cascade-mlp"):
            check(ROUTERS / f"{name}.json", server, sys.argv[1])
