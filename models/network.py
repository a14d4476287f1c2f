"""The next-character network, in torch."""

from torch import Tensor, nn

from fedkeys.models.symbols import SYMBOLS
from fedkeys.models.weights import Architecture


class Network(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.embedding = nn.Embedding(SYMBOLS, architecture.embedding)
        self.lstm = nn.LSTM(architecture.embedding, architecture.hidden, architecture.layers)
        self.output = nn.Linear(architecture.hidden, SYMBOLS)

    def forward(self, tokens: Tensor) -> Tensor:
        """Logits [time, batch, symbols] for tokens [time, batch], from a zero state."""
        hidden, _ = self.lstm(self.embedding(tokens))
        logits: Tensor = self.output(hidden)
        return logits
