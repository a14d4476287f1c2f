"""Finish a word with `keyboard.onnx` and onnxruntime. It imports nothing from fedkeys.

python examples/onnx_alone.py RUN/keyboard.onnx "thank yo"
"""

import os
import sys
import unicodedata

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

BOUNDARY = 256  # starts and ends a message; 0 to 255 are the bytes of UTF-8


def finish_word(model_file: str, text: str) -> str:
    session = onnxruntime.InferenceSession(model_file, providers=["CPUExecutionProvider"])
    state = np.zeros((1, session.get_inputs()[1].shape[1]), np.float32)
    typed = bytearray(unicodedata.normalize("NFC", text).encode())
    unread = [BOUNDARY, *typed]
    for _ in range(40):
        logits, state = session.run(None, {"tokens": np.array(unread, np.int64)[:, None], "state": state})
        symbol = int(logits[-1, 0].argmax())
        if symbol >= BOUNDARY or symbol in b" .,!?":
            break
        typed.append(symbol)
        unread = [symbol]
    return typed.decode(errors="replace")


if __name__ == "__main__":
    print(finish_word(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
