"""A real, small chat model behind an OpenAI-compatible /v1/chat/completions on loopback.

Runs in an environment of its own (torch and transformers), and prints its URL once it listens.
"""

import argparse
import json
from http.server import BaseHTTPRequestHandler, HTTPServer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def model_folder(name, *, download=False):
    from huggingface_hub import hf_hub_download

    files = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    paths = [hf_hub_download(name, file, local_files_only=not download) for file in files]
    return paths[0].removesuffix(files[0])


class Model:
    def __init__(self, folder, most_tokens):
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        torch.set_num_threads(1)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
        self.most_tokens = most_tokens

    def choice(self, messages):
        given = self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        whole = self.model.generate(**given, max_new_tokens=self.most_tokens, do_sample=False)
        new = whole[0, given["input_ids"].shape[1] :]
        return {
            "message": {"role": "assistant", "content": self.tokenizer.decode(new, skip_special_tokens=True)},
            "finish_reason": "stop" if new[-1] == self.tokenizer.eos_token_id else "length",
        }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"choices": [self.server.model.choice(request["messages"])]}).encode()
        self.log_message("%s", body.decode())
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--tokens", type=int, default=48, help="after which an answer is cut off")
    parser.add_argument("--download", action="store_true", help="fetch the model from the Hugging Face hub and exit")
    options = parser.parse_args()
    folder = model_folder(options.model, download=options.download)
    if options.download:
        return
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.model = Model(folder, options.tokens)
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
