"""A Prefect server on loopback that prints its port, and ends with the process that holds its standard input."""

import os
import socket
import sys
import threading
import time

GRACE_SECONDS = 20


def main(schedules: bool) -> None:
    # It listens at once, so a client's first request waits until the server is ready.
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=not schedules, final=True), log_level="error"))

    def follow_parent() -> None:
        sys.stdin.read()
        server.should_exit = True
        time.sleep(GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    server.run([listener])
    # Taking the interpreter apart would keep the command waiting for seconds.
    os._exit(0)


if __name__ == "__main__":
    main("schedules" in sys.argv)
