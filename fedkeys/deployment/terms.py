"""What a run would do with a phone's reports, in words for the phone's owner."""

from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.masking.graph import FEWEST_REPORTS
from fedkeys.broker.protocol.messages import Status


def shortfall(status: Status, min_cohort: int) -> str | None:
    """Say what a run lacks of what a phone insists on, as far as its status tells."""
    if min_cohort and not status.masked:
        return "this run doesn't mask reports, and you require masks"
    if status.cohort and status.cohort < min_cohort:
        return f"this run sums {status.cohort} reports a round, and you require {min_cohort}"
    return None


def disclosure(status: Status, min_cohort: int, *, run_id: str, broker: MqttBroker, name: str) -> dict[str, str]:
    """Say what contributing sends, to whom, and what protects it: a sentence or two under each heading."""
    encrypted = "with TLS" if broker.tls else "unencrypted"
    return {
        "Lines": "Those that you enter from now on. Not commands, /incognito lines, what looks secret, "
        "or what your profile holds.",
        "Sent": "Never the text. This machine trains on it, and sends the change to the model, with the text's "
        "length and loss.",
        "To": f"The coordinator of run {run_id!r}, through {broker.url}, {encrypted}, as {name}.",
        "Masks": _masks(status, min_cohort),
        "Noise": _noise(status),
    }


def _masks(status: Status, min_cohort: int) -> str:
    if status.masked:
        return (
            f"Yes. A coordinator that follows the protocol sees only a sum of {max(min_cohort, FEWEST_REPORTS)} or "
            "more phones' reports. Only other people's phones hide you in it: whoever has a simulated phone's text "
            "can subtract its report."
        )
    if min_cohort:
        return "Required, and this run has none, so nothing is sent. --no-require-masks would send reports openly."
    return (
        "None. The coordinator and the broker see your own change, which shows the characters that you typed, and "
        "may show more."
    )


def _noise(status: Status) -> str:
    if status.epsilon is not None:
        return (
            f"The coordinator says that it adds noise to the model, for ε = {status.epsilon:.3g}. That protects you "
            "from those who get the model, and not from the coordinator."
        )
    kind = "Only for a study, which protects nobody" if status.private else "None"
    return f"{kind}. Every phone gets each model, which shows its round's step and may memorise your phrases."
