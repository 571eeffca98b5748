"""Each client trains the adapters on its own texts, and sends only them."""

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from transformers import DataCollatorForLanguageModeling, Trainer, TrainingArguments

from lora.task import load_data, load_model

app = ClientApp()


@app.train()
def train(message, context):
    node = context.node_config
    examples, tokenizer = load_data(
        context.run_config, node["partition-id"], node["num-partitions"]
    )
    model = load_model(context.run_config)
    set_peft_model_state_dict(model, message.content["arrays"].to_torch_state_dict())
    trainer = Trainer(
        model=model,
        args=TrainingArguments(max_steps=10, bf16=True, save_strategy="no"),
        train_dataset=examples,
        data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
    )
    loss = trainer.train().training_loss
    content = {
        "arrays": ArrayRecord(get_peft_model_state_dict(model)),
        "metrics": MetricRecord({"loss": loss, "num-examples": len(examples)}),
    }
    return Message(RecordDict(content), reply_to=message)
