"""Uploads an update as it is, or compressed if the run says so."""

from fedmill_client.records import TaskFields
from fedmill_client.site import compression
from fedmill_client.site.outgoing import Update
from fedmill_client.site.receipt import Receipt
from fedmill_client.site.senders.sender import Sender
from fedmill_client.transport.connection import path
from fedmill_client.wire.tensors import TensorFile


class PlainSender(Sender):
    def takes(self, task: TaskFields) -> bool:
        return True

    def send(self, task: TaskFields, update: Update) -> Receipt:
        sent, delta, outgoing = update.tensors, update.delta, update.outgoing
        if task.compression and task.kind == "train":
            sent, delta = compression.compress(task, sent, delta, self.gate.cache), True
        answer = self.gate.upload(
            task,
            path("tasks", task.id, "update"),
            TensorFile(sent, update.file_metadata()),
            {**outgoing.entry(), "tensors": list(sent)},
            examples=outgoing.examples,
            delta=delta,
            share=outgoing.share,
        )
        return Receipt(accepted=True, round=answer["round"])
