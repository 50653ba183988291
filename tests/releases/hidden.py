"""Checks that a store with a release's hook data hides what that release hid. `run` runs a command on the store."""

import json

NAMES = ("Walrus", "Heron", "Flamingo", "Ocelot", "Marmot")  # each is in one case alone
# Release 1.1.0 showed the first of these and blanked the second, both by mistake.
MISTAKES = ("first of two rejected sentences", "quotation before its rewording")
# A message is now hidden whole, so its other sentences go with it.
IN_HIDDEN_MESSAGES = (
    *("beside the rejected quotation", "reply to the rejected quotation", "beside the echo"),
    "beside the purged sentence",
)


def everything_offered(run, texts):
    """The briefings, the lists, and what a search for each text and the prompt hook give, in both projects."""
    replies = []
    for project in ("shop", "blog"):

        def ask(*arguments, project=project, **options):
            return run(*arguments, "--project", project, **options).ok().stdout

        replies.append(ask("summarize"))
        for filters in ((), ("--type", "message"), ("--type", "episode"), ("--status", "pending")):
            replies.append(ask("list", "--namespace", project, "--limit", 100, "--json", *filters))
        for number, text in enumerate(texts):
            replies.append(json.dumps(json.loads(ask("search", text, "--json"))["hits"], ensure_ascii=False))
            event = {"hook_event_name": "UserPromptSubmit", "session_id": f"{project}{number}", "prompt": text}
            replies.append(ask("hook", "--capture", "off", stdin=event))
    return "\n".join(replies)


def assert_hidden_as_before(run, facts):
    hidden = {case: text for case, text in facts["hidden"].items() if case not in MISTAKES}
    shown = {case: text for case, text in facts["shown"].items() if case not in (*MISTAKES, *IN_HIDDEN_MESSAGES)}
    offered = everything_offered(run, hidden.values())
    assert [case for case, text in hidden.items() if text.rstrip(".") in offered] == []
    names = [name for name in NAMES if any(name in text for text in hidden.values())]
    assert len(names) >= 4
    assert [name for name in names if name in offered] == []
    assert [case for case, text in shown.items() if text.rstrip(".") not in offered] == []
    texts = facts["hidden"] | facts["shown"]
    assert f"{texts[MISTAKES[1]]}, {texts['added to the reworded quotation']}" in offered
    assert facts["shown"]["fix"] in run("search", "missing index", "--project", "shop").ok().stdout


def assert_rollback_reveals(run, facts):
    run("rollback", facts["addresses"]["forgotten hook note"]).ok()
    listed = run("list", "--namespace", "shop", "--type", "message", "--limit", 100, "--json").ok().stdout
    back = [case for case, text in facts["hidden"].items() if text in listed and case not in MISTAKES]
    exchange = ("forgotten hook note", "echo of the forgotten hook note", "beside the echo")
    assert back == [case for case in exchange if case in facts["hidden"]]
