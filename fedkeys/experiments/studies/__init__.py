"""A module for each experiment, which defines `STUDY`. This list is apart so that showing it imports none of them."""

QUESTIONS = {
    "fedsgd": "How many rounds and bytes do FedSGD and FedAvg need?",
    "iid": "How much does learning suffer as phones' text differs?",
    "cohort": "What does a larger fraction C of the phones buy?",
    "epochs": "Do very many local epochs stall, and does FedProx help?",
    "drift": "Do FedProx and SCAFFOLD cure client drift, and at what cost?",
    "personalisation": "Does a phone type better on a model of its own?",
    "interpolate": "Is the average of two models any good?",
    "dropout": "What happens as fewer of the phones report?",
    "stragglers": "What should a round do about slow phones?",
    "bias": "Whom does the model neglect, and can that be corrected?",
    "faulty": "Which aggregator withstands faulty phones, and what does it cost?",
    "compression": "How much accuracy do smaller reports cost?",
    "privacy": "What does a federation give away, and what does stopping that cost?",
}
