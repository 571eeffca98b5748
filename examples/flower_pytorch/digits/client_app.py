"""The client: trains or evaluates the model that it is sent."""

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from digits import task

app = ClientApp()


def model_and_data(message, context):
    model = task.Net(context.run_config["hidden"])
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    return model, task.load_data(context.node_config["partition-id"])


@app.train()
def train(message, context):
    model, batches = model_and_data(message, context)
    metrics = MetricRecord(
        {"loss": task.train(model, batches), "num-examples": len(batches.dataset)}
    )
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics})
    return Message(content, reply_to=message)


@app.evaluate()
def evaluate(message, context):
    model, batches = model_and_data(message, context)
    accuracy = task.accuracy(model, batches)
    metrics = MetricRecord({"accuracy": accuracy, "num-examples": len(batches.dataset)})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
