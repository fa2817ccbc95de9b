// Streams and events that Plait owns, for code that is compiled without CUDA's headers.
// streams.cu implements it; in a build without CUDA, absent.cpp does.
#pragma once

#include <memory>

#include "plait/device.hpp"

namespace plait::detail::cuda {

struct RecordedEvent;

/// Shared handles of a stream and of an event. Dropping one does not wait for its work.
using OwnedStream = std::shared_ptr<CUstream_st>;
using Event = std::shared_ptr<RecordedEvent>;

/// Creates a stream on the current device. It is ordered with CUDA's default stream.
OwnedStream make_stream(const char* operation);
/// Whether the stream is being captured into a CUDA graph.
bool is_capturing(const char* operation, Stream stream);

/// Marks the work queued so far on a stream of the current device.
Event record_event(const char* operation, Stream stream);
bool has_happened(const char* operation, const Event& event);
void wait_for(const char* operation, const Event& event);
/// As wait_for, for destructors: it ignores errors, and leaves a capture on this thread valid.
void wait_quietly(const Event& event) noexcept;

/// The GPU whose memory holds this address, or else the CPU.
Device device_holding(const void* address);

}  // namespace plait::detail::cuda
