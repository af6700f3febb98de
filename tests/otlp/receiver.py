"""Receives OTLP over mutual TLS, and prints each export as a line of JSON.

It decodes with OpenTelemetry's own Python package, which shares no code with sower's exporter.
The argument is the protocol. The certificates are in the working folder.
"""

import json
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def say(line: dict[str, object]) -> None:
    sys.stdout.write(json.dumps(line) + "\n")
    sys.stdout.flush()


def receive(route: str, body: bytes, tenant: object) -> None:
    if "metrics" in route:
        say({"tenant": tenant, "export": MessageToDict(ExportMetricsServiceRequest.FromString(body))})
        return
    export = ExportTraceServiceRequest.FromString(body)
    spans = [span for resource in export.resource_spans for scope in resource.scope_spans for span in scope.spans]
    say({"tenant": tenant, "export": MessageToDict(export), "traces": [span.trace_id.hex() for span in spans]})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        receive(self.path, self.rfile.read(int(self.headers["content-length"])), self.headers["x-tenant"])
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def serve_http() -> None:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.pem")
    tls.load_cert_chain("own.pem", "key.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    say({"port": server.server_port})
    server.serve_forever()


def grpc_service(name: str) -> grpc.GenericRpcHandler:
    def export(body: bytes, context: grpc.ServicerContext) -> bytes:
        receive(name, body, dict(context.invocation_metadata()).get("x-tenant"))
        return b""

    method: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(export)
    return grpc.method_handlers_generic_handler(f"opentelemetry.proto.collector.{name}", {"Export": method})


def serve_grpc() -> None:
    key, own, authority = (Path(name).read_bytes() for name in ("key.pem", "own.pem", "ca.pem"))
    services = [grpc_service("trace.v1.TraceService"), grpc_service("metrics.v1.MetricsService")]
    server = grpc.server(ThreadPoolExecutor(1), services)
    tls = grpc.ssl_server_credentials([(key, own)], authority, require_client_auth=True)
    port = server.add_secure_port("127.0.0.1:0", tls)
    server.start()
    say({"port": port})
    server.wait_for_termination()


if __name__ == "__main__":
    {"grpc": serve_grpc, "http/protobuf": serve_http}[sys.argv[1]]()
