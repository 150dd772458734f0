"""Writes a small Llama and its tokeniser to the folder "chat", and PyTorch's answer to answer.json.

Its argument is the question. The weights are exact in 4 bits, and each token of the answer leads clearly, so
a quantised model must give the same answer.
"""

import itertools
import json
import sys
from pathlib import Path

import tokenizers
import torch
import transformers

WORDS = 80  # GenAI's builder takes any layer of this width for the output layer
BLOCK, ANSWER_TOKENS, MAX_DRAWS = 32, 5, 2000
MIN_LEAD = 0.25  # over the next token, in deviations of the logits
CONFIG = transformers.LlamaConfig(
    vocab_size=WORDS,
    hidden_size=64,
    intermediate_size=96,
    num_hidden_layers=2,
    num_attention_heads=2,
    num_key_value_heads=1,
    head_dim=64,
    max_position_embeddings=512,
)


def make_tokenizer(question, **special):
    words = ["unknown", "answer", *question.split()]
    words += [f"w{number}" for number in range(len(words), WORDS)]
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(dict(zip(words, itertools.count())), "unknown"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    template = "{{ messages[0].content }} answer"
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template, **special)


def draw_weights(net):
    for weight in net.parameters():
        if weight.ndim == 2:
            blocks = torch.randint(-7, 8, (weight.numel() // BLOCK, BLOCK))
            blocks[:, 0] = -8  # from which a quantiser finds the block's scale
            scales = (2 * torch.randint(2, (len(blocks), 1)) - 1) / 32
            weight.copy_((blocks * scales).reshape(weight.shape))


def clear_answer(net, prompt):
    """None if a token repeats, is one of the prompt's, or is close to a tie."""
    text = list(prompt)
    for _ in range(ANSWER_TOKENS):
        logits = net(torch.tensor([text])).logits[0, -1]
        (first, second), (token, _) = logits.topk(2)
        if first - second < MIN_LEAD * logits.std() or token in text:
            return None
        text.append(int(token))
    return text[len(prompt) :]


torch.manual_seed(0)
torch.set_grad_enabled(False)
[question] = sys.argv[1:]
llama = transformers.LlamaForCausalLM(CONFIG).eval()
prompt = make_tokenizer(question).encode(f"{question} answer")
for _ in range(MAX_DRAWS):
    draw_weights(llama)
    if answer := clear_answer(llama, prompt):
        break
else:
    sys.exit("no weights gave a clear answer")

# The answer's last token becomes the one that ends a text.
tokenizer = make_tokenizer(question, eos_token=make_tokenizer(question).decode(answer[-1:]))
tokenizer.save_pretrained("chat")
llama.save_pretrained("chat")
text = tokenizer.decode(answer[:-1])
Path("answer.json").write_text(json.dumps({"prompt": prompt, "tokens": answer, "text": text}))
