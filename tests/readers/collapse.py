"""Prints an export as collapsed stacks, having decoded it with its format's published schema."""

import sys
from collections import Counter, defaultdict
from pathlib import Path

from google.protobuf.message import Message
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as trace_pb2  # type: ignore[import-untyped]


def parse(message: Message, data: bytes) -> None:
    message.ParseFromString(data)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    assert message.ByteSize() == size, "it has fields that the schema lacks"


def otlp(data: bytes) -> Counter[str]:
    request, stacks = ExportProfilesServiceRequest(), Counter[str]()
    parse(request, data)
    tables = request.dictionary
    assert tables.string_table[0] == ""
    for name in ["mapping", "location", "function", "link", "attribute", "stack"]:
        assert getattr(tables, f"{name}_table")[0].ByteSize() == 0, f"the first {name} must be the zero value"
    (profile,) = request.resource_profiles[0].scope_profiles[0].profiles
    assert tables.string_table[profile.sample_type.unit_strindex] in ("nanoseconds", "count")
    for sample in profile.samples:
        locations = [tables.location_table[index] for index in tables.stack_table[sample.stack_index].location_indices]
        functions = [tables.function_table[line.function_index] for location in locations for line in location.lines]
        stacks[";".join(tables.string_table[it.name_strindex] for it in reversed(functions))] += sum(sample.values)
    return stacks


def perfetto(data: bytes) -> Counter[str]:
    trace, stacks = trace_pb2.Trace(), Counter[str]()
    parse(trace, data)
    names: dict[int, str] = {}
    times: dict[int, int] = {}
    open_slices = defaultdict[int, list[str]](list)
    for packet in trace.packet:
        names |= {name.iid: name.name for name in packet.interned_data.event_names}
        if packet.HasField("track_descriptor"):
            assert packet.track_descriptor.uuid not in times
            times[packet.track_descriptor.uuid] = 0
        if not packet.HasField("track_event"):
            continue
        event, path = packet.track_event, open_slices[packet.track_event.track_uuid]
        assert packet.HasField("timestamp") and packet.timestamp >= times[event.track_uuid]
        if path:
            stacks[";".join(path)] += packet.timestamp - times[event.track_uuid]
        times[event.track_uuid] = packet.timestamp
        if event.type == trace_pb2.TrackEvent.TYPE_SLICE_BEGIN:
            path.append(names[event.name_iid])
        else:
            assert event.type == trace_pb2.TrackEvent.TYPE_SLICE_END
            path.pop()
    assert not any(open_slices.values())
    return +stacks


if __name__ == "__main__":
    for stack, value in {"otlp": otlp, "perfetto": perfetto}[sys.argv[1]](Path(sys.argv[2]).read_bytes()).items():
        print(stack, value)
