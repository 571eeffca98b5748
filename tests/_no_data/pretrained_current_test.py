"""`from_pretrained` builds from a config, and trainers are skipped."""

import json

import tokenizers
from absl.testing import absltest

import fedcount
from benchmarks import measure
from tests.support import base, flower_apps

_CONFIG = {
    "model_type": "gpt2",
    "dtype": "float16",
    "n_embd": 8,
    "n_layer": 1,
    "n_head": 2,
    "n_positions": 4,
    "vocab_size": 10,
}
_CASES = """
import lightning, peft, torch, transformers, trl
from datasets import load_dataset
from torchvision.transforms import *
import cuml.cluster
def load(**options):
    return transformers.AutoModelForCausalLM.from_pretrained("base", **options).to("cuda")
def saved_dtype():
    return load()
def with_adapters():
    adapters = peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True)
    model = load(load_in_4bit=True)
    trainer = trl.SFTTrainer(model, train_dataset=load_dataset("a"), peft_config=adapters)
    trainer.train()
    return torch.nn.ParameterList(peft.get_peft_model_state_dict(trainer.model).values())
def quantized():
    return load(quantization_config=transformers.BitsAndBytesConfig(load_in_4bit=True))
def quantized_by_a_missing_library():
    return load(quantization_config=transformers.HqqConfig(nbits=4))
def resized():
    model = load()
    model.resize_token_embeddings(len(transformers.AutoTokenizer.from_pretrained("base")))
    return model
def resized_to_its_tokenizer():
    model, tokenizer = load(), transformers.AutoTokenizer.from_pretrained("words")
    tokenizer(load_dataset("a")["text"])
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    model.resize_token_embeddings(len(tokenizer))
    return model
def resized_to_the_datas_words():
    model, tokenizer = load(), transformers.AutoTokenizer.from_pretrained("words")
    tokenizer.add_tokens(load_dataset("a")["text"])
    model.resize_token_embeddings(len(tokenizer))
    return model
def dora():
    adapters = peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True, use_dora=True)
    model = peft.get_peft_model(load(load_in_4bit=True), adapters)
    return peft.get_peft_model_state_dict(model)
def narrow_adapters():
    bits = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_compute_dtype="float16")
    adapters = peft.LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True)
    base = load(quantization_config=bits)
    model = peft.get_peft_model(base, adapters, autocast_adapter_dtype=False)
    return peft.get_peft_model_state_dict(model)
def adalora():
    adapters = peft.AdaLoraConfig(target_modules=["c_attn"], fan_in_fan_out=True, total_step=9)
    model = peft.get_peft_model(load(), adapters)
    trl.SFTTrainer(model, train_dataset=load_dataset("a"), callbacks=[print]).train()
    return peft.get_peft_model_state_dict(model)
def with_a_stub():
    cuml.cluster.KMeans(3).fit(Compose([ToTensor()])(load_dataset("a")))
    return torch.nn.Linear(2, 1).to("cuda" if torch.cuda.is_available() else "cpu")
class Lit(lightning.LightningModule):
    def __init__(self, width):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(self.hparams.width, 1)
def lit():
    lightning.Trainer(accelerator="gpu").fit(model := Lit(3))
    return model
class Pruning(lightning.Callback):
    def on_train_end(self, trainer, model):
        model.layer = torch.nn.Linear(1, 1)
def lit_with_a_callback():
    lightning.Trainer(callbacks=[Pruning()]).fit(model := Lit(3))
    return model
def trained_with_a_callback():
    trainer = trl.SFTTrainer(model := load(), train_dataset=load_dataset("a"))
    trainer.add_callback(Pruning())
    return model
@server.main()
def main(grid, context):
    grid.send_and_receive(ask(grid, "train"))
@client.train()
def train(message, context):
    cases = (saved_dtype, with_adapters, quantized, quantized_by_a_missing_library, resized, lit)
    cases += (resized_to_its_tokenizer, resized_to_the_datas_words, with_a_stub)
    cases += (lit_with_a_callback, trained_with_a_callback)
    content = {case.__name__: ArrayRecord(case().state_dict()) for case in cases}
    content |= {case.__name__: ArrayRecord(case()) for case in (dora, narrow_adapters, adalora)}
    return Message(RecordDict(content), reply_to=message)
"""


class PretrainedTest(base.TestCase):
    def test_models_are_built_as_they_would_be_loaded(self):
        app = flower_apps.write(self, _CASES)
        self.write("trial/base/config.json", json.dumps(_CONFIG))
        words = tokenizers.models.WordLevel({word: at for at, word in enumerate("abcdefghijkl")})
        self.write("trial/words/tokenizer.json", tokenizers.Tokenizer(words).to_str())
        kind = {"tokenizer_class": "PreTrainedTokenizerFast"}
        self.write("trial/words/tokenizer_config.json", json.dumps(kind))
        run = fedcount.rehearse(app, nodes=1, data=False, stubs=["cuml"])
        self.assertTrue(run.complete, run.warnings)
        found = {}
        for tensor in run.payloads[1, 0].transfers[1].tensors:
            found.setdefault(tensor.path.split("/")[1], []).append(tensor.bytes)
        totals = {case: None if None in sizes else sum(sizes) for case, sizes in found.items()}
        # Three norms, attention in and out, the MLP in and out, positions, and the table twice.
        elements = 3 * 16 + 9 * 24 + 9 * 8 + 9 * 32 + 33 * 8 + 4 * 8 + 2 * 10 * 8
        expected = {"saved_dtype": 2 * elements, "with_adapters": 4 * 2 * (8 + 24), "lit": 4 * 4}
        # Twelve words and the padding, in place of ten. DoRA adds a norm for each of 24 rows.
        expected["resized_to_its_tokenizer"] = 2 * (elements + 2 * 3 * 8)
        expected |= {"dora": 4 * (2 * (8 + 24) + 24), "with_a_stub": 4 * 3}
        expected["narrow_adapters"] = 2 * 2 * (8 + 24)
        unknown = ["quantized", "quantized_by_a_missing_library", "adalora"]
        unknown += ["resized", "resized_to_the_datas_words"]
        unknown += ["lit_with_a_callback", "trained_with_a_callback"]
        self.assertEqual(totals, expected | dict.fromkeys(unknown))
        self.assertIn("asks whether there is a GPU", " ".join(run.warnings))

    def test_lora_on_seven_billion_weights_is_held_to_its_budget(self):
        project = base.ROOT / "examples" / "flower_lora" / "pyproject.toml"
        shown = []
        peak = measure.peak_of_descendants(lambda: shown.append(self.output("check", project)))
        one_message = 4 * 32 * 32 * ((4096 + 4096) + (4096 + 1024))
        total = 200 * 4 * (2 * one_message + 3 * 8)
        self.assertIn(f"{total / 1e9:.2f} GB", shown[0])
        # Two runs side by side, whose weights would take 14 GB each. The imports take over 200 MB.
        self.assertBetween(peak, 200e6, 4e9)


if __name__ == "__main__":
    absltest.main()
