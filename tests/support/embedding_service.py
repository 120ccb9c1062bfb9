"""A fake HTTP server for the OpenAI and Bedrock embedding APIs."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import xxhash

MAX_INPUT_BYTES = 8192
DIMENSIONS = 1535
HANG_SECONDS = 0.5
POLL_INTERVAL_SECONDS = 0.01


class EmbeddingRequestHandler(BaseHTTPRequestHandler):
    """Implements the wire formats and the input size limit of both APIs."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append((self.path, self.headers["Authorization"], body))
        texts = body.get("input") or [body["inputText"]]
        status = self.server.script.pop(0) if self.server.script else 200
        if status == "hang":
            return time.sleep(HANG_SECONDS)
        if not all(0 < len(text.encode()) <= MAX_INPUT_BYTES for text in texts):
            status = 400
        vectors = [
            np.random.default_rng(xxhash.xxh32_intdigest(text.encode())).normal(size=DIMENSIONS).tolist()
            for text in texts
        ]
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        reply = (
            {"embedding": vectors[0], "data": data[::-1]} if status == 200 else {"message": f"bad {texts}"}
        )
        self.send_response(200 if status == "garbage" else status)
        self.send_header(
            "x-amzn-ErrorType", "ThrottlingException" if status == 429 else "AccessDeniedException"
        )
        self.send_header("Content-Length", len(encoded := json.dumps(reply).encode()))
        self.end_headers()
        return self.wfile.write(encoded)

    def log_message(self, *_):
        pass


@contextmanager
def run_embedding_service():
    """Yield a running server. `seen` records each request's (path, authorization, body).

    `script` queues the next responses: an HTTP status, "hang" (no response) or "garbage" (an invalid body).
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), EmbeddingRequestHandler) as server:
        server.seen, server.script, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[POLL_INTERVAL_SECONDS]).start()
        try:
            yield server
        finally:
            server.shutdown()
