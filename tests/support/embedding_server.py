"""A real embedding model, by default a multilingual one, behind an OpenAI-compatible /v1/embeddings on loopback.

Runs in an environment of its own (torch and transformers), and prints its URL once it listens.
"""

import argparse
import functools
import json
import sqlite3
import threading
from array import array
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_TOKENS = 128  # what the model was trained with, and what sentence-transformers cuts at
BATCH = 32


def model_folder(model, *, download=False):
    from huggingface_hub import hf_hub_download

    files = ["config.json", "tokenizer.json", "model.safetensors"]
    paths = [hf_hub_download(model, name, local_files_only=not download) for name in files]
    return paths[0].removesuffix(files[0])


@functools.cache
def load_model(name):
    from tokenizers import Tokenizer
    from transformers import AutoModel

    folder = model_folder(name)
    tokenizer = Tokenizer.from_file(folder + "tokenizer.json")
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding()  # with any token, as the mask hides it
    return tokenizer, AutoModel.from_pretrained(folder).eval()


def encode(name, texts):
    """The mean of each text's token vectors, which is a MiniLM model's sentence vector."""
    import torch

    tokenizer, model = load_model(name)
    encodings = tokenizer.encode_batch(texts)
    ids = torch.tensor([encoding.ids for encoding in encodings])
    mask = torch.tensor([encoding.attention_mask for encoding in encodings])
    with torch.inference_mode():
        tokens = model(input_ids=ids, attention_mask=mask).last_hidden_state
    return ((tokens * mask.unsqueeze(-1)).sum(1) / mask.sum(1, keepdim=True)).tolist()


class Embedder:
    """Encodes each text once, and keeps its vector in an SQLite file, which must be this model's own."""

    def __init__(self, model, cache):
        self.model = model
        self.lock = threading.Lock()
        self.cache = sqlite3.connect(cache, timeout=60, check_same_thread=False)
        self.cache.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB)")

    def cached(self, text):
        row = self.cache.execute("SELECT vector FROM vectors WHERE text = ?", [text]).fetchone()
        return row and array("f", row[0]).tolist()

    def embed(self, texts):
        with self.lock:
            missing = sorted({text for text in texts if not self.cached(text)}, key=len)  # like lengths pad least
            for start in range(0, len(missing), BATCH):
                batch = missing[start : start + BATCH]
                vectors = encode(self.model, batch)
                rows = [(text, array("f", vector).tobytes()) for text, vector in zip(batch, vectors)]
                with self.cache:
                    self.cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
            return [self.cached(text) for text in texts]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/v1/embeddings":
            return self.reply(404, {"error": {"message": f"no route {self.path}"}})
        try:
            given = json.loads(body)["input"]
        except (ValueError, KeyError, TypeError):
            return self.reply(400, {"error": {"message": "expected a JSON object with an input"}})
        vectors = self.server.embedder.embed([given] if isinstance(given, str) else given)
        data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        return self.reply(200, {"object": "list", "model": self.server.embedder.model, "data": data})

    def reply(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="its name on the Hugging Face hub")
    parser.add_argument("--port", type=int, default=0, help="default: any free port")
    parser.add_argument("--cache", default=":memory:", metavar="FILE", help="keep vectors here between runs")
    parser.add_argument("--download", action="store_true", help="fetch the model from the Hugging Face hub and exit")
    options = parser.parse_args()
    if options.download:
        model_folder(options.model, download=True)
        return
    encode(options.model, ["warm up"])  # so that no client's time-out has to cover loading the model
    server = ThreadingHTTPServer(("127.0.0.1", options.port), Handler)
    server.embedder = Embedder(options.model, options.cache)
    print(f"http://127.0.0.1:{server.server_port}/v1/embeddings", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
