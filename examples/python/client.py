"""A client of Flumen's gRPC API. docs/api.md says how to generate the `flumen` package that it imports.

FLUMEN_TOKEN is the access token, and FLUMEN_SERVER the coordinator, by default http://127.0.0.1:7650.
"""

import argparse
import json
import os
import queue
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import grpc

from flumen.v1 import flow_pb2, flow_pb2_grpc, port_pb2, port_pb2_grpc, status_pb2, status_pb2_grpc


@dataclass
class FlowFile:
    uuid: str
    attributes: dict[str, str]
    content: bytearray


class Flumen:
    def __init__(self, url: str, token: str) -> None:
        scheme, _, address = url.rstrip("/").rpartition("://")
        credentials = grpc.ssl_channel_credentials()
        channel = grpc.secure_channel(address, credentials) if scheme == "https" else grpc.insecure_channel(address)
        self._flows = flow_pb2_grpc.FlowServiceStub(channel)
        self._ports = port_pb2_grpc.PortServiceStub(channel)
        self._status = status_pb2_grpc.StatusServiceStub(channel)
        self._metadata = (("authorization", f"Bearer {token}"),)

    def deploy(self, path: Path) -> flow_pb2.Deployment:
        """Deploys a flow that is all in one file."""
        source = flow_pb2.Source(main=path.name, files={path.name: path.read_text(encoding="utf-8")})
        return self._flows.DeployFlow(flow_pb2.DeployFlowRequest(source=source), metadata=self._metadata).deployment

    def watch(self, flow: str) -> Iterator[status_pb2.FlowStatus]:
        for reply in self._status.WatchStatus(status_pb2.WatchStatusRequest(flow=flow), metadata=self._metadata):
            yield from reply.flows

    def send(self, flow: str, port: str, attributes: Mapping[str, str], content: bytes) -> str:
        """Gives the uuid once the FlowFile is durable. Waits for as long as the flow is full."""
        flowfile = port_pb2.NewFlowFile(attributes=attributes, content=content)
        request = port_pb2.SendFlowFilesRequest(flow=flow, port=port, flowfiles=[flowfile])
        while True:
            try:
                return self._ports.SendFlowFiles(request, metadata=self._metadata).uuids[0]
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
                    raise
                time.sleep(0.5)

    def receive(self, flow: str, port: str, count: int) -> Iterator[FlowFile]:
        """Gives `count` FlowFiles. Each is acknowledged only when the caller comes back for the next."""
        requests: queue.SimpleQueue[port_pb2.ReceiveFlowFilesRequest | None] = queue.SimpleQueue()
        requests.put(port_pb2.ReceiveFlowFilesRequest(subscribe=port_pb2.Subscription(flow=flow, port=port, limit=1)))
        delivery: list[FlowFile] = []
        try:
            for reply in self._ports.ReceiveFlowFiles(iter(requests.get, None), metadata=self._metadata):
                match reply.WhichOneof("part"):
                    case "flowfile":
                        delivery.append(FlowFile(reply.flowfile.uuid, dict(reply.flowfile.attributes), bytearray()))
                    case "chunk":
                        delivery[-1].content += reply.chunk
                    case "delivered":
                        yield from delivery
                        delivery = []
                        requests.put(port_pb2.ReceiveFlowFilesRequest(acknowledge=reply.delivered.number))
                    case "acknowledged" if reply.acknowledged >= count:
                        return
        finally:
            requests.put(None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("deploy").add_argument("file", type=Path)
    commands.add_parser("watch").add_argument("flow")
    send, receive = commands.add_parser("send"), commands.add_parser("receive")
    for command in (send, receive):
        command.add_argument("flow")
        command.add_argument("port")
    send.add_argument("files", type=Path, nargs="+")
    receive.add_argument("count", type=int)
    given = parser.parse_args()

    flumen = Flumen(os.environ.get("FLUMEN_SERVER", "http://127.0.0.1:7650"), os.environ.get("FLUMEN_TOKEN", ""))
    match given.command:
        case "deploy":
            print(flumen.deploy(given.file).revision)
        case "watch":
            for report in flumen.watch(given.flow):
                print(json.dumps({connection.name: connection.count for connection in report.connections}), flush=True)
        case "send":
            for path in given.files:
                print(flumen.send(given.flow, given.port, {"filename": path.name}, path.read_bytes()))
        case "receive":
            for flowfile in flumen.receive(given.flow, given.port, given.count):
                text = flowfile.content.decode(errors="replace")
                print(json.dumps({"attributes": flowfile.attributes, "content": text}), flush=True)


if __name__ == "__main__":
    try:
        main()
    except grpc.RpcError as failure:
        sys.exit(f"{failure.code().name}: {failure.details()}")
