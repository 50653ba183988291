"""Unigram tokenizers, which multilingual static models have, give the same tokens as the `tokenizers` package."""

import json
import random
import string
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_mcp import Memory, MemoryMCPError, Tokenizer
from support.everyday import NOTES, QUESTIONS
from support.outside import MODEL_CACHE, need, need_data
from support.product import python_command, run
from support.reading import keys

METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
ORDINARY = [
    *(note["content"] for note in NOTES),
    *(asked["query"] for asked in QUESTIONS),
    "東京のサーバーは毎週月曜日に再起動します。",
    "데이터베이스 백업은 매일 새벽에 실행됩니다",
    "Сервер находится в Москве",
    "ฉันชอบกินข้าวผัด น้ำ",
    "मुझे हिन्दी पसंद है",
    "الخادم في القاهرة",
    "Tiếng Việt, Straße, crème brûlée",
]
AWKWARD = [
    *("", " ", "  two  spaces  ", "a\tb\r\nc\u00a0d\u3000e\u2028f", "▁already▁marked ▁", "x" * 300, "1234567890" * 5),
    *("ＡＢＣ１２３，ｻｰﾊﾞｰ", "ﬁ ½ ™ ㎏ ① …", "cafe\u0301 Zoe\u0308", "tr\u200buck so\u00adft \ufeffmark \x07bell\x1f"),
    *("🎉 party 👩\u200d💻 ❤\ufe0f", "𠀀𠀁 between 𓀀 unknowns", "C:\\Users\\dev --flag=a_b (x)", "wave～dash"),
]


def jumbles():
    chance = random.Random(1)
    letters = string.ascii_letters + string.digits + string.punctuation + " " * 12 + "\n的数据库連線。，éßяカ한Ａ🎉𠀀"
    return ["".join(chance.choices(letters, k=chance.randint(1, 40))) for _ in range(300)]


def package_tokens(config, texts):
    """The package's ids, less the special ones, of which the unknown token is one."""
    code = (
        "import json, sys, tokenizers; config, texts = json.load(sys.stdin)\n"
        "tokenizer = tokenizers.Tokenizer.from_str(json.dumps(config | {'truncation': None, 'padding': None}))\n"
        "print(json.dumps([tokenizer.encode(text, add_special_tokens=False).ids for text in texts]))"
    )
    special = {token["id"] for token in config["added_tokens"] if token["special"]} | {config["model"]["unk_id"]}
    answers = run([need("embedding"), "-c", code], stdin=json.dumps([config, texts])).json()
    return [[number for number in ids if number not in special] for ids in answers]


def assert_same_tokens(config):
    texts, tokenizer = [*ORDINARY, *AWKWARD, *jumbles()], Tokenizer.load(config)
    expected = package_tokens(config, texts)
    assert sum(map(len, expected)) > len(texts)
    assert [text for text, ids in zip(texts, expected) if list(tokenizer.tokens(text)) != ids] == []


@pytest.fixture(scope="module")
def xlm_roberta():
    code = (
        "import huggingface_hub as hub\n"
        "print(hub.hf_hub_download('FacebookAI/xlm-roberta-base', 'tokenizer.json', local_files_only=True))"
    )
    path = run([need("embedding"), "-c", code], env={"HF_HOME": MODEL_CACHE}).ok().stdout.strip()
    with open(path, encoding="utf-8") as file:
        return json.load(file)


@pytest.fixture(scope="module")
def zh_en_model():
    return need_data("static-model-zh-en")


@pytest.mark.slow
def test_a_full_size_tokenizer(xlm_roberta):
    assert_same_tokens(xlm_roberta)


def test_a_distilled_model_s_tokenizer(zh_en_model):
    assert_same_tokens(json.loads((zh_en_model / "tokenizer.json").read_bytes()))


def test_the_layout_that_model2vec_writes(xlm_roberta):
    """Signs get spaces around them, and the text is not split into words, so that one piece may span two."""

    def replace(kind, pattern, content):
        return {"type": "Replace", "pattern": {kind: pattern}, "content": content}

    steps = [
        {"type": "Sequence", "normalizers": [xlm_roberta["normalizer"], replace("Regex", " {2,}", " ")]},
        *(replace("String", sign, f" {sign} ") for sign in string.punctuation),
        replace("Regex", r"\s+", " "),
        {"type": "Strip", "strip_left": True, "strip_right": True},
    ]
    vocabulary = [*xlm_roberta["model"]["vocab"][:30_000], ["▁two▁spaces", -5.0]]
    changes = {
        "added_tokens": xlm_roberta["added_tokens"][:4],
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": METASPACE | {"split": False},
        "model": {"type": "Unigram", "unk_id": 3, "vocab": vocabulary},
    }
    assert_same_tokens(xlm_roberta | changes)


# ---- Without any package


def tiny_config(scores, **changes):
    model = {"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0.0], *map(list, scores.items())]}
    unknown = {"id": 0, "content": "<unk>", "special": True}
    return {"model": model, "added_tokens": [unknown], "normalizer": None, "pre_tokenizer": METASPACE} | changes


def splits(text, scores):
    """Every way to cut the text into known pieces."""
    if not text:
        return [[]]
    return [[piece, *rest] for piece in scores if text.startswith(piece) for rest in splits(text[len(piece) :], scores)]


@given(st.dictionaries(st.text("ab中", min_size=1, max_size=4), st.integers(-20, -1)), st.text("ab中", max_size=9))
def test_a_word_is_cut_into_its_likeliest_pieces(longer, word):
    scores = dict.fromkeys("▁ab中", -9) | longer
    pieces = [list(scores)[number - 1] for number in Tokenizer.load(tiny_config(scores)).tokens(f"a{word}")]
    assert "".join(pieces) == f"▁a{word}"
    assert sum(map(scores.get, pieces)) == max(sum(map(scores.get, split)) for split in splits(f"▁a{word}", scores))


@pytest.mark.parametrize("part", ["normalizer", "pre_tokenizer"])
def test_an_unknown_step_is_refused_by_name(part):
    with pytest.raises(MemoryMCPError, match="Newfangled"):
        Tokenizer.load(tiny_config({"a": -1}, **{part: {"type": "Newfangled"}}))


def test_one_copied_folder_gives_chinese_search_by_meaning(tmp_path):
    chance, topics = random.Random(1), [["小狗", "▁pooch"], ["卡车", "▁vehicle"], ["▁"], ["我的"]]
    rows = [[0.0] * 64]
    for topic in topics:
        rows += [[chance.gauss(0, len(topic) ** 3) for _ in range(64)]] * len(topic)
    data = b"".join(struct.pack("<64f", *row) for row in rows)
    header = json.dumps({"embeddings": {"dtype": "F32", "shape": [len(rows), 64], "data_offsets": [0, len(data)]}})
    (tmp_path / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header.encode() + data)
    (tmp_path / "tokenizer.json").write_text(json.dumps(tiny_config({word: -1 for topic in topics for word in topic})))
    code = (
        "import memory_mcp; memory = memory_mcp.Memory(':memory:', upkeep=False, model=sys.argv[1])\n"
        "memory.remember('我的小狗', '1'); memory.remember('我的卡车', '2'); memory.embed()\n"
        "print([(hit.entry.key, hit.level) for hit in memory.search('pooch') if hit.level != 'weak'])"
    )
    python, *arguments = python_command(code, tmp_path)
    assert run([python, "-S", *arguments]).ok().stdout.strip() == "[('1', 'meaning')]"


def test_a_real_model_finds_across_languages_and_not_strangers(zh_en_model, db):
    facts = {"k1": "我的狗很可爱", "k2": "I drink coffee every morning", "k3": "女儿在学钢琴"}
    with Memory(db, upkeep=False, model=zh_en_model) as memory:
        memory.import_entries({"key": key, "content": content} for key, content in facts.items())
        memory.embed()
        answers = {"my cute dog": "k1", "每天早上喝咖啡": "k2", "daughter learning piano": "k3"}
        assert {query: keys(memory.search(query))[0] for query in answers} == answers
        strangers = [*memory.search("volcanic eruptions in Iceland"), *memory.search("房贷利率")]
        assert {hit.level for hit in strangers} <= {"weak"}
