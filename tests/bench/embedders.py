"""The options that choose an embedder, a store that uses it, and the plain cosine search to compare that with."""

import heapq
import json
import math
import urllib.request
from contextlib import contextmanager
from operator import mul

import harness
import memory_mcp
from support import outside

COSINE = "plain cosine search with the same model"
BATCH = 32


def add_options(parser):
    meaning = parser.add_mutually_exclusive_group()
    meaning.add_argument("--model", type=harness.full_path, metavar="FOLDER", help="a Model2Vec model")
    meaning.add_argument("--embed-url", metavar="URL", help="an OpenAI-compatible endpoint, ending in /v1")
    meaning.add_argument("--minilm", action="store_true", help="start the tests' own endpoint, and use that")
    parser.add_argument("--embed-model", default=outside.EMBEDDING_MODEL, metavar="NAME")


def choose(options, running):
    """The name of this kind of run, and its settings for Memory. `running` is the ExitStack that stops a server."""
    url = options.embed_url
    if options.minilm:
        if not (python := outside.find("embedding")):
            raise SystemExit("--minilm needs the tools from .ci/install")
        url = running.enter_context(outside.EmbeddingServer(python, cache=outside.TOOLS / "vectors.db")).url
    if url:
        return "endpoint", {"embed_url": url, "embed_model": options.embed_model}
    if options.model:
        tokenizer = json.loads((options.model / "tokenizer.json").read_bytes())["model"].get("type")
        return "multilingual static model" if tokenizer == "Unigram" else "static model", {"model": str(options.model)}
    return "no model", {}


@contextmanager
def store(path, settings, *batches):
    """A new store that holds these entries and their vectors."""
    with memory_mcp.Memory(path, upkeep=False, project="", **settings) as memory:
        for batch in batches:
            memory.import_entries(batch)
        if settings:
            memory.embed()
        yield memory
    path.unlink()


class CosineSearch:
    """What a vector store does: it ranks entries by the cosine of their content and the query, and by nothing else."""

    def __init__(self, settings, entries):
        self.settings, self.entries = settings, entries
        self.model = memory_mcp.StaticModel(settings["model"]) if "model" in settings else None
        self.vectors = self.embed([entry["content"] for entry in entries])

    def embed(self, texts):
        """Unit vectors. A static model gets every word, even of a text that the product would not trust it with."""
        if self.model:
            tokenizer, _ = self.model.load()
            return [self.model.encode(tokenizer.words(text)) for text in texts]
        batches = (texts[start : start + BATCH] for start in range(0, len(texts), BATCH))
        return [unit(vector) for batch in batches for vector in self.from_endpoint(batch)]

    def from_endpoint(self, texts):
        url = self.settings["embed_url"].rstrip("/").removesuffix("/embeddings") + "/embeddings"
        body = json.dumps({"model": self.settings.get("embed_model", ""), "input": texts}).encode()
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=300) as response:
            return [item["embedding"] for item in sorted(json.load(response)["data"], key=lambda item: item["index"])]

    def keys_found(self, text, namespace=None, limit=10):
        (asked,) = self.embed([text])
        cosines = {
            entry["key"]: sum(map(mul, asked, vector))
            for entry, vector in zip(self.entries, self.vectors)
            if namespace in (None, entry["namespace"])
        }
        return heapq.nlargest(limit, cosines, key=cosines.get)


def unit(vector):
    length = math.hypot(*vector)
    return [value / length for value in vector]
