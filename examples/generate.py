"""Answers a question. Its arguments are a decoder's library, the model's name or folder, and the question."""

import sys

import numpy as np
import transformers

import tensor_tuned

library, name, question = sys.argv[1:]
session = tensor_tuned.Session(library)
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
chat = [{"role": "user", "content": question}]
tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]

answer: list[int] = []
while len(answer) < 100 and tokenizer.eos_token_id not in answer:
    [logits] = session.run(None, {"input_ids": np.array([answer[-1:] or tokens])})
    answer.append(int(logits[0, -1].argmax()))
print(tokenizer.decode(answer, skip_special_tokens=True))
