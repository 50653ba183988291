"""The options that choose an embedder, and a store that uses it: shared by the benchmarks of search quality."""

import json
from contextlib import contextmanager

import harness
import memory_mcp
from support import outside


def add_options(parser):
    meaning = parser.add_mutually_exclusive_group()
    meaning.add_argument("--model", type=harness.full_path, metavar="FOLDER", help="a Model2Vec model")
    meaning.add_argument("--embed-url", metavar="URL", help="an OpenAI-compatible embeddings endpoint")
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
