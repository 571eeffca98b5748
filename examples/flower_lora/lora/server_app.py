"""The server averages the adapters, and saves the last ones."""

from flwr.app import ArrayRecord
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from peft import get_peft_model_state_dict, set_peft_model_state_dict

from lora.task import load_model

app = ServerApp()


@app.main()
def main(grid, context):
    config = context.run_config
    model = load_model(config)
    strategy = FedAvg(fraction_train=config["fraction-train"], fraction_evaluate=0.0)
    adapters = ArrayRecord(get_peft_model_state_dict(model))
    result = strategy.start(grid, adapters, config["num-server-rounds"])
    set_peft_model_state_dict(model, result.arrays.to_torch_state_dict())
    model.save_pretrained("adapters")
