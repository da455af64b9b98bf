"""Asks Weir for decisions, takes and releases a lease, and reports load."""

import os

import grpc
from envoy.extensions.common.ratelimit.v3.ratelimit_pb2 import RateLimitDescriptor
from envoy.service.ratelimit.v3.rls_pb2 import RateLimitRequest, RateLimitResponse
from envoy.service.ratelimit.v3.rls_pb2_grpc import RateLimitServiceStub
from weir.v1.limiter_pb2 import ReleaseRequest, ReportLoadRequest
from weir.v1.limiter_pb2_grpc import LimiterStub

TIMEOUT = 5.0


def decide(channel: grpc.Channel, key: str, value: str) -> RateLimitResponse:
    entry = RateLimitDescriptor.Entry(key=key, value=value)
    request = RateLimitRequest(domain="demo", descriptors=[RateLimitDescriptor(entries=[entry])])
    return RateLimitServiceStub(channel).ShouldRateLimit(request, timeout=TIMEOUT)


def main(channel: grpc.Channel) -> None:
    limiter = LimiterStub(channel)

    for _ in range(3):
        reply = decide(channel, "user", "python")
        print("decision:", RateLimitResponse.Code.Name(reply.overall_code))

    reply = decide(channel, "job", "export")
    if reply.overall_code == RateLimitResponse.OK:
        try:
            print("lease: taken")  # The work goes here.
        finally:
            lease = reply.dynamic_metadata.fields["lease"].string_value
            release = ReleaseRequest(lease=lease, outcome="ok")  # or "failed", or "abandoned"
            released = limiter.Release(release, timeout=TIMEOUT).released
            print("lease:", "released" if released else "expired")

    report = ReportLoadRequest(
        domain="demo", controller="backend", reporter="python", utilization=0.5
    )
    print(f"rate: {limiter.ReportLoad(report, timeout=TIMEOUT).rate:g}")


if __name__ == "__main__":
    with grpc.insecure_channel(os.environ.get("WEIR_GRPC", "127.0.0.1:8081")) as channel:
        main(channel)
