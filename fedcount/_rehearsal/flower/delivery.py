"""Flower's rules on which messages it takes, and on what counts as a reply."""

import time
from typing import Any

from fedcount._rehearsal.flower import releases


def check_can_be_pushed(message: Any) -> None:
    """Raises `ValueError` where Flower's grid does."""
    metadata = message.metadata
    faults = {
        "it was pushed before, and each push needs a new Message": metadata.delivered_at,
        "it is a reply": metadata.reply_to_message_id,
        "its ttl is not above 0": not metadata.ttl > 0,
    }
    for fault, is_so in faults.items():
        if is_so:
            raise ValueError(f"Invalid message: {fault}")


def check_reply(reply: Any, asked: Any, context: Any, run_config: dict[str, Any]) -> None:
    """Raises where Flower would deliver no good reply. `asked` is the message's metadata."""
    if not isinstance(reply, releases.find("Message")):
        raise TypeError(
            f"the ClientApp answered {asked.message_type!r} with {type(reply).__name__}, not with a"
            " Message"
        )
    if reply.metadata.reply_to_message_id != asked.message_id:
        raise ValueError(
            "the ClientApp returned a Message that is no reply to the one it got, and Flower would"
            " drop it; make it with Message(content, reply_to=message)"
        )
    if context.run_config != run_config:
        raise ValueError(
            "the ClientApp changed context.run_config, and Flower would send an error in place of"
            " its reply; change a copy, or keep the value in context.state"
        )


def unavailable(message_id: str) -> Any:
    """Returns the SuperLink's answer for a message that has expired, or that it doesn't have."""
    metadata = releases.find("Metadata")(
        run_id=releases.RUN_ID,
        message_id="",
        src_node_id=releases.SERVER_NODE_ID,
        dst_node_id=releases.SERVER_NODE_ID,
        reply_to_message_id=message_id,
        group_id="",
        created_at=time.time(),
        ttl=0,
        message_type="system",
    )
    reason = "Message Unavailable: it has outlived its TTL, or never existed"
    error = releases.find("Error")(releases.find("ErrorCode").MESSAGE_UNAVAILABLE, reason)
    return releases.find("Message")(metadata=metadata, error=error)


def is_from_the_superlink(reply: Any) -> bool:
    """Whether it is an error that stands for a reply which never came."""
    return bool(reply.has_error() and reply.metadata.src_node_id == releases.SERVER_NODE_ID)
