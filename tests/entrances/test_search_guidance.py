"""What a model reads leads it to give `keywords` and `also` without being asked to."""

import pytest

from support.reading import addresses


@pytest.mark.parametrize(("tool", "name"), [("remember", "keywords"), ("search", "also")])
def test_the_argument_is_a_list_that_asks_for_synonyms_and_the_other_language(stdio, tool, name):
    (listed,) = (entry for entry in stdio.result("tools/list")["tools"] if entry["name"] == tool)
    argument = listed["inputSchema"]["properties"][name]
    assert (argument["type"], argument["items"]) == ("array", {"type": "string"})
    assert "synonym" in argument["description"].lower()
    assert "language" in argument["description"]


def test_the_instructions_name_both(start_stdio, era):
    instructions = start_stdio(version=era).hello["instructions"]
    assert "keywords" in instructions
    assert "`also`" in instructions


def test_an_empty_reply_suggests_other_words_or_the_other_language(memory, stdio):
    memory.remember("The walrus is asleep")
    reply = stdio.call("search", query="volcano")
    assert addresses(reply) == []
    assert "other words" in reply
    assert "language" in reply
    assert "language" not in stdio.call("search", query="walrus")
