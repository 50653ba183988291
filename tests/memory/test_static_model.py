"""A Model2Vec folder, run with the standard library alone."""

import json
import os
import random
import sqlite3
import string
import struct
import tempfile
from contextlib import closing

import pytest

from memory_mcp import Memory, MemoryMCPError
from support.outside import need
from support.product import python_command, run

WIDTH = 64
TOPICS = [["dog", "puppy", "hound"], ["car", "vehicle", "truck"], ["cafe", "espresso", "coffee"]]
PIECES = ["the", "a", "my", "bark", "##s", "##ing", "un", "##lock", "猫", "狗", *string.punctuation, *string.digits]
VOCABULARY = [
    *("[PAD]", "[UNK]", *(word for topic in TOPICS for word in topic), *PIECES),
    *(prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase if prefix + letter not in PIECES),
]
CODES = {"F32": "f", "F16": "e", "I8": "b", "BF16": "e"}
TEXTS = [  # without words that a model can only spell out, which we leave out and the package does not
    "My dog barks",
    "the CAFÉ, unlocking a truck!",
    "Dog(car_7) -> 404; C++ a's",
    "puppy 🎉 espresso",
    "the\tdog\r\na\u00a0car tr\u200buck\u2028my \x07hound",
    "İ Cöffee vehi\u0301cle",
    "x" * 101 + " car" * 40,
]


def tiny_rows():
    """Whole numbers, which every format holds exactly. The words of one topic lie close together."""
    chance = random.Random(1)
    rows = {token: [chance.randint(-20, 20) for _ in range(WIDTH)] for token in VOCABULARY}
    for topic in TOPICS:
        centre = [chance.randint(-100, 100) for _ in range(WIDTH)]
        rows |= {word: [a + b for a, b in zip(centre, rows[word])] for word in topic}
    return rows


def tiny_model(folder, dtype="F32", **tokenizer_changes):
    folder.mkdir(exist_ok=True)
    numbers = [number for row in tiny_rows().values() for number in row]
    data = struct.pack(f"<{len(numbers)}{CODES[dtype]}", *numbers)
    tensor = {"dtype": dtype, "shape": [len(VOCABULARY), WIDTH], "data_offsets": [0, len(data)]}
    header = json.dumps({"embeddings": tensor}).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)
    model = {"type": "WordPiece", "vocab": {token: number for number, token in enumerate(VOCABULARY)}}
    model |= {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    normalizer = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": True}
    tokenizer = {"model": model, "normalizer": normalizer, "pre_tokenizer": {"type": "BertPreTokenizer"}}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | tokenizer_changes))
    (folder / "config.json").write_text(json.dumps({"normalize": True}))
    return folder


def our_vectors(folder, texts):
    """The vectors that a store keeps for these texts. It keeps each value in a byte, the largest as 127."""
    with tempfile.TemporaryDirectory() as scratch:
        with Memory(db := os.path.join(scratch, "memory.db"), upkeep=False, model=folder) as memory:
            memory.import_entries({"content": text} for text in texts)
            memory.embed()
        with closing(sqlite3.connect(db)) as connection:
            rows = connection.execute("SELECT vector FROM vectors ORDER BY id").fetchall()
    assert len(rows) == len(texts)
    return [list(struct.unpack(f"{len(data)}b", data)) for (data,) in rows]


def package_vectors(folders, texts):
    code = (
        "import json, sys, model2vec; folders, texts = json.load(sys.stdin)\n"
        "print(json.dumps([model2vec.StaticModel.from_pretrained(f).encode(texts).tolist() for f in folders]))"
    )
    request = json.dumps([list(map(str, folders)), texts])
    return run([need("model2vec"), "-c", code], stdin=request, env={"HF_HUB_OFFLINE": "1"}, timeout=240).json()


def as_bytes(vector):
    """Equal to a stored vector that differs from this one only by its scale and its rounding."""
    return pytest.approx([127 * value / max(map(abs, vector)) for value in vector], abs=0.7)


def differing(texts, ours, theirs):
    return [text for text, a, b in zip(texts, ours, theirs) if a != as_bytes(b)]


def found(memory, query):
    return [(hit.entry.key, hit.level) for hit in memory.search(query) if hit.level != "weak"]


@pytest.mark.parametrize("dtype", ["F32", "F16", "I8"])
def test_a_vector_is_the_mean_of_its_tokens(tmp_path, dtype):
    rows = tiny_rows()
    total = list(map(sum, zip(*(rows[token] for token in ("my", "dog", "bark", "##s", ",", "cafe")))))
    (vector,) = our_vectors(tiny_model(tmp_path, dtype), ["My DOG barks, café 🎉"])
    assert vector == as_bytes(total)


def test_vectors_equal_the_package_s_in_every_format(tmp_path):
    folders = [tiny_model(tmp_path / dtype, dtype) for dtype in ("F32", "F16", "I8")]
    for folder, theirs in zip(folders, package_vectors(folders, TEXTS)):
        assert differing(TEXTS, our_vectors(folder, TEXTS), theirs) == []


def test_vectors_equal_the_package_s_for_a_real_model(static_model):
    texts = [
        *TEXTS,
        "We chose PostgreSQL over MongoDB, because orders need transactions.",
        "a dog " * 250 + "car " * 99,
    ]
    assert differing(texts, our_vectors(static_model, texts), package_vectors([static_model], texts)[0]) == []


def test_search_by_meaning_needs_no_package(tmp_path):
    code = (
        "import memory_mcp; memory = memory_mcp.Memory(':memory:', upkeep=False, model=sys.argv[1])\n"
        "memory.remember('My dog barks', 'pet'); memory.remember('My truck', 'ride'); memory.embed()\n"
        "print([(hit.entry.key, hit.level) for hit in memory.search('hound') if hit.level != 'weak'])"
    )
    python, *arguments = python_command(code, tiny_model(tmp_path))
    assert run([python, "-S", *arguments]).ok().stdout.strip() == "[('pet', 'meaning')]"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": {"type": "WordLevel", "vocab": {}}}, "WordLevel"),
        ({"model": {"type": "BPE", "vocab": {}}, "normalizer": None}, "BPE"),
        ({"pre_tokenizer": {"type": "Metaspace"}}, "Metaspace"),
        ({"dtype": "BF16"}, "BF16"),
    ],
)
def test_what_is_unsupported_is_refused_by_name(tmp_path, cli, change, named):
    done = cli("embed", "--model", tiny_model(tmp_path, **change))
    assert done.returncode != 0
    assert named in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("damage", [lambda data: data[:-99], lambda _: b"", lambda _: b"version 1\nsize 9\n", None])
def test_a_damaged_folder_is_named_and_words_still_work(tmp_path, db, name, damage):
    file = tiny_model(tmp_path) / name
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    with Memory(db, upkeep=False, model=tmp_path) as memory:
        memory.remember("My dog barks", "pet")
        hits = memory.search("dog")
        assert [hit.entry.key for hit in hits] == ["pet"]
        assert "words only" in hits.notice
        with pytest.raises(MemoryMCPError, match=tmp_path.name):
            memory.embed()


def test_a_moved_or_converted_model_keeps_its_vectors(tmp_path, db):
    with Memory(db, upkeep=False, model=tiny_model(tmp_path / "here")) as memory:
        memory.remember("My dog barks", "pet")
        assert memory.embed() == 1
    with Memory(db, upkeep=False, model=tiny_model(tmp_path / "there", "I8")) as memory:
        assert memory.embed() == 0
        assert found(memory, "hound") == [("pet", "meaning")]


UNREADABLE = {
    "a": "猫喜欢晒太阳",
    "b": "Привет мир",
    "c": "🎉🎉",
    "d": "xqzvkj wqpfhz",
    "e": "中文的文章，日本人的大学。",
}
UNRELATED = ["猫头鹰", "東京の天気", "до свидания", "🚀", "jkvzqx zhfpqw", "山水风光，三国不同。"]


@pytest.mark.parametrize("model", ["tiny", "real"])
def test_text_that_the_model_cannot_read_matches_nothing(request, tmp_path, db, model):
    folder = tiny_model(tmp_path) if model == "tiny" else request.getfixturevalue("static_model")
    with Memory(db, upkeep=False, model=folder) as memory:
        for key, content in UNREADABLE.items():
            memory.remember(content, key)
        memory.embed()
        assert memory.embed() == 0
        assert [query for query in UNRELATED if "meaning" in dict(found(memory, query)).values()] == []
        assert [hit for key in UNREADABLE for hit in memory.related(key) if hit.level == "meaning"] == []
        assert found(memory, "晒太阳")[0][0] == "a"


def test_a_real_model_finds_synonyms_and_not_strangers(static_model, db):
    facts = {"pet": "My dog is called Rex", "ride": "I drive an old automobile", "db": "Orders are kept in PostgreSQL"}
    with Memory(db, upkeep=False, model=static_model) as memory:
        for key, content in facts.items():
            memory.remember(content, key)
        memory.embed()
        assert found(memory, "vehicle") == [("ride", "meaning")]
        assert found(memory, "hound") == [("pet", "meaning")]
        assert found(memory, "volcanic eruptions in Iceland") == []


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_starting_and_saving_do_not_load_the_model(tmp_path, start_stdio):
    os.mkfifo(tmp_path / "tokenizer.json")  # whoever opens it waits for ever
    server = start_stdio("--model", tmp_path)
    assert "not loaded" in server.call("stats")
    assert server.call("remember", content="My dog barks").startswith("Saved")
    assert server.close() == 0
