"""Another network: a GRU with dropout, whose output layer shares the embedding's weights."""

from torch import Tensor, nn

import fedkeys


class TiedGru(nn.Module):
    state_size = 128  # the numbers that it carries from one symbol to the next

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(fedkeys.SYMBOLS, self.state_size)
        self.gru = nn.GRU(self.state_size, self.state_size)
        self.dropout = nn.Dropout(0.05)
        nn.init.normal_(self.embedding.weight, std=0.1)

    def forward(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens are [time, batch], logits [time, batch, symbols], and both states [batch, state_size]."""
        flow, last = self.gru(self.embedding(tokens), state[None])
        return self.dropout(flow) @ self.embedding.weight.T, last[0]


def main(config: fedkeys.Config) -> fedkeys.Summary:
    summary = fedkeys.simulate(config, network=TiedGru, on_round=lambda record: print(record.describe()))
    print(f"{summary.accuracy:.1%} in {summary.folder}:", *fedkeys.Keyboard.load(summary.folder).suggest("thank yo"))
    return summary


if __name__ == "__main__":
    main(fedkeys.Config(rounds=60))
