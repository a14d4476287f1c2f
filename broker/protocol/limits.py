"""Limits that both ends enforce before they allocate anything."""

CHUNK_BYTES = 120_000
# The smallest default among the common brokers, AWS IoT's.
MESSAGE_BYTES = 128 * 1024
MODEL_WEIGHTS = 16_000_000
MODEL_TENSORS = 400
TRANSFER_BYTES = 4 * MODEL_WEIGHTS
TRANSFER_CHUNKS = -(-TRANSFER_BYTES // CHUNK_BYTES) + 1  # frozen tensors end in a short one
UPLOADS_AT_ONCE = 8
# Well under the 1,000 messages that Mosquitto queues for a subscriber before it drops some.
CHUNKS_IN_FLIGHT = 600
PHONES = 1_000_000
REPORT_NORM = 1_000.0
REPORT_WEIGHT = 10_000_000
# In nats. Guessing at random costs 5.6.
REPORT_LOSS = 100.0
INBOX_MESSAGES = 20_000
