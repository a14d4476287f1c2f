"""Send a run's curves to TensorBoard, with a measure of your own. It needs `pip install tensorboard`.

While it runs, or afterwards: tensorboard --logdir runs/tensorboard
"""

from torch.utils.tensorboard import SummaryWriter

import fedkeys

CURVES = ("accuracy", "bits_per_char", "cohort_accuracy", "train_loss", "reported", "question_accuracy")


def main(config: fedkeys.Config) -> fedkeys.Summary:
    held_out = [message for text in fedkeys.load_texts(config).values() for message in text.held_out]
    questions = [message for message in held_out if message.endswith("?")][:200]

    def measure(model: fedkeys.Snapshot) -> dict[str, float | None] | None:
        return {"question_accuracy": model.score(questions)["accuracy"]} if model.round % 2 == 0 else None

    with SummaryWriter("runs/tensorboard", flush_secs=5) as writer:

        def write(record: fedkeys.RoundRecord) -> None:
            for name, value in record.to_dict().items():
                if name in CURVES and value is not None:
                    writer.add_scalar(name, value, record.round)

        return fedkeys.simulate(config, measure=measure, on_round=write, progress=True)


if __name__ == "__main__":
    print(f"{main(fedkeys.Config(rounds=60, eval_every=20)).accuracy:.1%}")
