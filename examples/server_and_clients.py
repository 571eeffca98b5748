"""Compares what the server holds and sends with what clients send."""

import rounds

import fedcount

CLIENTS = 100

sent = fedcount.payload(rounds.compressed())
state = sent.held.where(placement="server")
print(f"The server holds {state.bytes:,} bytes, of which {sent.never_sent.bytes:,} never leave it.")
for side, tensors in [("The server sends each client", sent.down), ("A client sends", sent.up)]:
    print(f"{side} {tensors.bytes:,} bytes a round, in {len(tensors)} tensors.")
print(f"Down is {sent.down.bytes / sent.up.bytes:.1f} times up.")
print(f"With {CLIENTS} clients, the server receives {CLIENTS * sent.up.bytes:,} bytes a round.")
