"""The model and the data."""

from pathlib import Path

import torch
from flwr_datasets import FederatedDataset
from peft import LoraConfig, get_peft_model, prepare_model_for_kbit_training
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig


def base_model(config):
    folder = Path(__file__).parent / config["base-model"]
    return str(folder) if folder.is_dir() else config["base-model"]


def load_model(config):
    model = AutoModelForCausalLM.from_pretrained(
        base_model(config),
        quantization_config=BitsAndBytesConfig(load_in_4bit=True),
        dtype=torch.bfloat16,
        device_map="cuda",
    )
    adapters = LoraConfig(
        r=config["lora-rank"], target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM"
    )
    return get_peft_model(prepare_model_for_kbit_training(model), adapters)


def load_data(config, partition, partitions):
    tokenizer = AutoTokenizer.from_pretrained(base_model(config))
    tokenizer.pad_token = tokenizer.eos_token
    dataset = FederatedDataset(dataset=config["dataset"], partitioners={"train": partitions})
    examples = dataset.load_partition(partition).map(
        lambda rows: tokenizer(rows["text"], truncation=True, max_length=512), batched=True
    )
    return examples, tokenizer
