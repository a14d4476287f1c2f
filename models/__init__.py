"""What is learned: symbols, the network, its weights, ONNX export, word search and scores."""
