import safetensors.numpy
import torch

from fedkeys.models.export import export_onnx
from fedkeys.models.network import Network, from_zero_state
from fedkeys.models.symbols import PADDING, padded, stream
from fedkeys.models.weights import Architecture, initial_weights

SENTENCES = [
    *["thank you so much"] * 5,
    "thank them for me",
    "thank goodness it is over",
    "Thank you for the tea",
    *["how are you today"] * 2,
    "how are things at home",
    "how are the kids",
    "how are they now",
    "how are those plants",
    "see you at the café",
    "see you at noon",
    "see you at school",
    "I don't know",
    "I love it 😀",
    "what the fuck",
    "what the heck",
    "привет мир",
]


def train_small_model(folder):
    torch.set_num_threads(1)
    architecture = Architecture(16, 64, 1)
    network = Network(architecture)
    network.load_state_dict({name: torch.tensor(each) for name, each in initial_weights(architecture, 0).items()})
    tokens = torch.tensor(padded([stream([sentence.encode()]) for sentence in SENTENCES]))
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(200):
        optimiser.zero_grad()
        logits = from_zero_state(network, tokens[:-1]).flatten(0, 1)
        torch.nn.functional.cross_entropy(logits, tokens[1:].flatten(), ignore_index=PADDING).backward()
        optimiser.step()
    weights = {name: each.numpy() for name, each in network.state_dict().items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    (folder / "keyboard.onnx").write_bytes(export_onnx(weights))
    return folder
