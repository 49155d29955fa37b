"""A request handler on a free loopback port, for the length of a `with` block."""

import threading
from contextlib import contextmanager
from socketserver import ThreadingTCPServer


@contextmanager
def serving(handler, **attributes):
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(attributes, daemon_threads=True, block_on_close=False)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
