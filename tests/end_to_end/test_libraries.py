"""Real models go from their own files through a run and back into their own library, with no key handling."""

from pathlib import Path

import pytest
import safetensors.torch
import torch

from fedmill_client.errors import TensorMismatch

pytestmark = pytest.mark.long
TINY = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


def train_everywhere(stack, run, network, step):
    """Returns the mean of what the two sites trained."""
    trained = []
    for seed, site in enumerate("ab"):
        task, net = stack.task(run, site), network()
        task.load_into(net)
        torch.manual_seed(seed)
        step(net)
        assert task.submit(net, examples=1).accepted
        trained.append(list(net.parameters()))
    run.wait(120)
    return [(first + second) / 2 for first, second in zip(*trained, strict=True)]


def language_step(net):
    optimizer, tokens = torch.optim.SGD(net.parameters(), lr=0.01), torch.randint(1000, (2, 8))
    net(input_ids=tokens, labels=tokens).loss.backward()
    optimizer.step()


def download(name):
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=["*.json", "spiece.model", "model.safetensors"]))


def test_t5_small(embedded, tmp_path):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    source = download("google-t5/t5-small")
    run = embedded.new_run(source)
    mean = train_everywhere(
        embedded, run, lambda: AutoModelForSeq2SeqLM.from_pretrained(source), language_step
    )
    run.model().save(tmp_path / "out")
    net = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "out")
    torch.testing.assert_close(list(net.parameters()), mean)
    assert net.lm_head.weight is net.shared.weight
    assert AutoTokenizer.from_pretrained(tmp_path / "out").encode("fever") == AutoTokenizer.from_pretrained(
        source
    ).encode("fever")

    size = (source / "model.safetensors").stat().st_size
    assert (run.model().size, run.round(1).bytes_uploaded / 2) == pytest.approx((size, size), rel=1e-4)
    as_dict = embedded.new_run(source / "model.safetensors", sites=["a"])
    assert embedded.play(as_dict, {"a": net.state_dict()}).bytes_uploaded == pytest.approx(size, rel=1e-4)


def test_a_peft_adapter(embedded, tmp_path):
    from peft import LoraConfig, PeftModel, get_peft_model
    from transformers import AutoModelForSeq2SeqLM

    def base():
        return AutoModelForSeq2SeqLM.from_pretrained(download("google-t5/t5-small"))

    config = LoraConfig(r=2, target_modules=["q", "v"])
    get_peft_model(base(), config).save_pretrained(tmp_path / "adapter")
    run = embedded.new_run(tmp_path / "adapter")
    mean = train_everywhere(embedded, run, lambda: get_peft_model(base(), config), language_step)
    run.model().save(tmp_path / "out")
    net = PeftModel.from_pretrained(base(), tmp_path / "out")
    torch.testing.assert_close(list(net.parameters()), mean)
    assert all(tensor.any() for tensor in run.model().weights().values())
    assert run.round(1).bytes_uploaded < 1 << 20


@pytest.mark.parametrize("kind", ["vit", "bert"])
def test_a_model_whose_tensors_transformers_renames_on_loading(embedded, tmp_path, kind):
    from transformers import AutoConfig, AutoModel

    def shift(net):
        for parameter in net.parameters():
            parameter.data += torch.rand_like(parameter)

    AutoModel.from_config(AutoConfig.for_model(kind, **TINY)).save_pretrained(tmp_path / "in")
    file = tmp_path / "in" / "model.safetensors"
    old = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma"): tensor.clone()
        for name, tensor in safetensors.torch.load_file(file).items()
    }
    old |= {"embeddings.position_ids": torch.arange(512)[None]} if kind == "bert" else {}
    safetensors.torch.save_file(old, file, {"format": "pt"})
    run = embedded.new_run(tmp_path / "in")
    mean = train_everywhere(embedded, run, lambda: AutoModel.from_pretrained(tmp_path / "in"), shift)
    run.model().save(tmp_path / "out")
    net = AutoModel.from_pretrained(tmp_path / "out")
    assert set(run.model().weights()) == set(old) != set(net.state_dict())
    torch.testing.assert_close(list(net.parameters()), mean)


def test_experts_that_transformers_fuses_on_loading_need_the_module(embedded, tmp_path):
    from transformers import MixtralConfig, MixtralModel

    net = MixtralModel(MixtralConfig(**TINY, num_key_value_heads=2, num_local_experts=2))
    net.save_pretrained(tmp_path)
    with pytest.raises(TensorMismatch, match="create the run from the module"):
        embedded.new_run(tmp_path).model().load_into(net)
    embedded.new_run(net).model().load_into(net)


def test_an_adapters_names_are_those_that_peft_saves(embedded):
    from peft import LoraConfig, get_peft_model

    def network():
        base = torch.nn.Sequential(torch.nn.Sequential(torch.nn.Linear(2, 2)))
        return get_peft_model(base, LoraConfig(r=1, target_modules=["0.0"]))

    first, net = network(), network()
    layers = net.get_base_model()
    layers[0] = torch.compile(layers[0], backend="eager")
    assert list(embedded.new_run(net).model().weights()) == [
        f"base_model.model.0.0.lora_{x}.weight" for x in "AB"
    ]
    embedded.new_run(first).model().load_into(net)
    torch.testing.assert_close(
        layers[0]._orig_mod[0].lora_A.default.weight, first.get_base_model()[0][0].lora_A.default.weight
    )

    task = embedded.task(embedded.new_run(first, local=["*.lora_B.default.*"]), "a")
    with pytest.raises(TensorMismatch, match="the name that PEFT saves"):
        task.submit(first, examples=1)
    with pytest.raises(TensorMismatch, match="begin the pattern with it"):
        embedded.new_run(first, local=["0.0.lora_B.*"])


def test_an_opacus_network(embedded, tmp_path):
    from opacus import GradSampleModule
    from opacus.optimizers import DPOptimizer

    def network():
        return GradSampleModule(
            torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU(), torch.nn.Linear(3, 1))
        )

    def private_step(net):
        plain = torch.optim.SGD(net.parameters(), lr=0.1)
        optimizer = DPOptimizer(plain, noise_multiplier=1, max_grad_norm=1, expected_batch_size=8)
        net(torch.randn(8, 4)).square().mean().backward()
        optimizer.step()

    torch.save(network().state_dict(), tmp_path / "private.pt")
    run = embedded.new_run(tmp_path / "private.pt")
    mean = train_everywhere(embedded, run, network, private_step)
    run.model().save(tmp_path / "out.pt")
    from_file, loaded = network(), network()
    from_file.load_state_dict(torch.load(tmp_path / "out.pt"))
    run.model().load_into(loaded)
    torch.testing.assert_close([list(from_file.parameters()), list(loaded.parameters())], [mean, mean])
