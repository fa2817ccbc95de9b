namespace Plait;

/// <summary>The CUDA runtime reported a failure.</summary>
/// <param name="message">The operation and the failure.</param>
public sealed class CudaException(string? message) : Exception(message);
