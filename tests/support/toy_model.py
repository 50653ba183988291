"""An embedding model whose answers are known: a callable, and with `answer`, an endpoint."""

import json
import random
import threading

from support.product import PATIENCE

# Tests ask for a pooch, a wagon or a cuppa. Were those in the glossary, words alone would find the facts.
TOPICS = {"dog": ("dog", "pooch", "hound", "小狗"), "car": ("truck", "wagon"), "tea": ("oolong", "cuppa")}
FACTS = {"pet": "My dog barks at night", "ride": "The truck needs new tyres", "drink": "Oolong, no sugar"}


class Toy:
    """Texts of one topic get nearly one vector, and all others unrelated ones. Each seed is another model."""

    def __init__(self, seed=0, width=96):
        self.seed, self.width = seed, width
        self.texts = []
        self.down = False
        self.running = threading.Event()
        self.running.set()

    def direction(self, name):
        chance = random.Random(f"{self.seed} {name}")
        return [chance.gauss(0, 1) for _ in range(self.width)]

    def vector(self, text):
        topic = next((name for name, words in TOPICS.items() if any(word in text.lower() for word in words)), text)
        return [a + b / 5 for a, b in zip(self.direction(topic), self.direction(f"noise {text}"))]

    def __call__(self, texts):
        self.texts += texts
        assert self.running.wait(2 * PATIENCE)
        if self.down or any("poison" in text for text in texts):
            raise RuntimeError("the toy refuses")
        return list(map(self.vector, texts))

    def answer(self, seen):
        try:
            data = [{"index": n, "embedding": v} for n, v in enumerate(self(json.loads(seen.body)["input"]))]
        except RuntimeError as error:
            return 400, {}, str(error).encode()
        return 200, {}, json.dumps({"data": data[::-1]}).encode()  # the order is the index's to give
