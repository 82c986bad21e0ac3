"""Command line: `python3 -m stand_ins.ai_search --port N`."""

import argparse
import contextlib

from .server import Server
from .service import Credentials, Service


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python3 -m stand_ins.ai_search",
        description="Azure AI Search stand-in. Without --key or --bearer, any credential passes.",
    )
    parser.add_argument("--port", type=int, required=True, help="0 picks a free port")
    parser.add_argument("--key", help="the accepted api-key header")
    parser.add_argument("--bearer", help="the accepted bearer token")
    parser.add_argument("--delay-ms", type=int, default=150, help="until queries see a write")
    arguments = parser.parse_args()

    service = Service(Credentials(arguments.key, arguments.bearer), arguments.delay_ms)
    with Server(arguments.port, service) as server, contextlib.suppress(KeyboardInterrupt):
        print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
