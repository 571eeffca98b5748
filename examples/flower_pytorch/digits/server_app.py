"""The server: FedAvg, for as many rounds as the config says."""

from flwr.app import ArrayRecord
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

from digits.task import Net

app = ServerApp()


@app.main()
def main(grid, context):
    config = context.run_config
    arrays = ArrayRecord(Net(config["hidden"]).state_dict())
    strategy = FedAvg(fraction_evaluate=config["fraction-evaluate"])
    strategy.start(grid, arrays, config["num-server-rounds"])
