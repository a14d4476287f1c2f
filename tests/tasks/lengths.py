"""A task that no built-in code knows: the length of everyone's messages, and then how many are longer than the mean."""

import fedkeys

BOUND = 1_000


def on_phone(arrays, messages):
    lengths = [len(message) for message in messages]
    if "mean" not in arrays:
        return {"chars": sum(lengths), "messages": len(lengths)}
    return {"longer": sum(length > arrays["mean"] for length in lengths)}


def apply(arrays, total, noise):
    if "mean" not in arrays:
        return {**total, "mean": total["chars"] / total["messages"], "noise": noise}
    return {**arrays, **total}


TASK = fedkeys.Task(
    start={"chars": 0, "messages": 0},
    on_phone=on_phone,
    apply=apply,
    bound=BOUND,
    report_shapes=lambda arrays: {"longer": ()} if "mean" in arrays else {"chars": (), "messages": ()},
    defaults={"rounds": 2},
)
