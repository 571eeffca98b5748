"""The model, its data, and its training."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.conv = nn.Conv2d(1, 8, 5)
        self.hidden = nn.Linear(8 * 12 * 12, hidden)
        self.output = nn.Linear(hidden, 10)

    def forward(self, images):
        features = nn.functional.max_pool2d(self.conv(images).relu(), 2)
        return self.output(self.hidden(features.flatten(1)).relu())


def load_data(partition):
    """Makes up images, so that there is nothing to download."""
    count = 32 + 8 * partition
    examples = TensorDataset(torch.randn(count, 1, 28, 28), torch.randint(10, [count]))
    return DataLoader(examples, batch_size=16)


def train(model, batches):
    for images, labels in batches:
        model.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight.sub_(0.01 * weight.grad)
    return loss.item()


def accuracy(model, batches):
    right = sum((model(images).argmax(1) == labels).sum().item() for images, labels in batches)
    return right / len(batches.dataset)
