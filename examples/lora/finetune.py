"""Fine-tunes distilgpt2 with LoRA over three sites. Each has the base model already, so only adapters travel.

The text is Python's language reference, which ships with Python, shared out by topic.
"""

import argparse
from pydoc_data.topics import topics

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import fedmill

BASE = "distilbert/distilgpt2"
SITES = ["north", "south", "west"]
TOKENS = 64

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("adapter", help="the directory that gets the trained adapter")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--steps", type=int, default=4, help="at each site in each round")
parser.add_argument("--held-out", type=int, default=4, help=f"passages of {TOKENS} tokens at each site")
options = parser.parse_args()

torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(BASE)
lora = LoraConfig(r=8, lora_alpha=16, target_modules=["c_attn"], fan_in_fan_out=True, task_type="CAUSAL_LM")
net = get_peft_model(AutoModelForCausalLM.from_pretrained(BASE), lora)

# Some topics quote others, so each paragraph is taken once.
paragraphs = list(dict.fromkeys(" ".join(p.split()) for text in topics.values() for p in text.split("\n\n")))
passages = {}
for index, site in enumerate(SITES):
    own = paragraphs[index * len(paragraphs) // len(SITES) : (index + 1) * len(paragraphs) // len(SITES)]
    ids = torch.tensor(tokenizer("\n".join(own), verbose=False).input_ids)
    ids = ids.unfold(0, TOKENS, TOKENS)
    ids = ids[torch.randperm(len(ids))]
    passages[site] = {"evaluate": ids[: options.held_out], "train": ids[options.held_out :]}


def loss_on(ids):
    logits = net(ids[:, :-1]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())


@torch.no_grad()
def held_out_loss(site):
    net.eval()
    return loss_on(passages[site]["evaluate"])


def handle(task):
    task.load_into(net)
    own = passages[task.site][task.kind]
    if task.kind == "evaluate":
        task.report(examples=len(own), metrics={"loss": held_out_loss(task.site)})
        return
    optimizer = torch.optim.AdamW([p for p in net.train().parameters() if p.requires_grad], task.config["lr"])
    for row in torch.randperm(len(own))[: task.config["steps"]]:
        optimizer.zero_grad()
        loss_on(own[row, None]).backward()
        optimizer.step()
    task.submit(net, examples=len(own))


spec = {
    "name": "lora",
    "rounds": options.rounds,
    "sites": SITES,
    "config": {"lr": 5e-3, "steps": options.steps},
    "evaluate": {"every": 1},
}
print(f"base model: held-out loss {sum(map(held_out_loss, SITES)) / len(SITES):.3f}")
result = fedmill.simulate(spec, net, handle)
for model in result.models[1:]:
    print(f"round {model.round}: held-out loss {model.metrics['loss']:.3f}")
update = result.rounds[-1].bytes_uploaded / len(SITES)
print(f"An update is {update / 1e6:.2f} MB; the whole network is {net.get_memory_footprint() / 1e6:.0f} MB.")

result.load_into(net)
net.save_pretrained(options.adapter)
