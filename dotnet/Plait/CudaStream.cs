using System.Collections.Concurrent;

namespace Plait;

/// <summary>A queue of work that runs in order: a CUDA stream, or its counterpart on the CPU.</summary>
public sealed class CudaStream : IDisposable, IAsyncDisposable
{
    private static readonly ConcurrentDictionary<PlaitDevice, CudaStream> s_defaults = new();

    private readonly ContextHandle _context;

    /// <summary>Makes a stream on <see cref="PlaitDevice.Default"/>.</summary>
    /// <param name="nonBlocking">Whether it is free of order with CUDA's default stream.</param>
    public CudaStream(bool nonBlocking = true) : this(PlaitDevice.Default, nonBlocking)
    {
    }

    /// <summary>Makes a stream on a device.</summary>
    /// <param name="device">Where its work runs.</param>
    /// <param name="nonBlocking">Whether it is free of order with CUDA's default stream.</param>
    public CudaStream(PlaitDevice device, bool nonBlocking = true)
    {
        Device = device;
        Native.Check(device.IsCuda
            ? Native.plait_context_create_stream(device.Index, nonBlocking ? 1 : 0, out _context)
            : Native.plait_context_create_cpu(0, out _context));
    }

    private CudaStream(nint handle, PlaitDevice device)
    {
        Device = device;
        Native.Check(Native.plait_context_create_cuda(device.Index, handle, out _context));
    }

    /// <summary>The device on which the work runs.</summary>
    public PlaitDevice Device { get; }

    /// <summary>The cudaStream_t, or 0 on the CPU.</summary>
    public nint Handle
    {
        get
        {
            Native.Check(Native.plait_context_stream(Context, out nint stream));
            return stream;
        }
    }

    internal bool IsDisposed => _context.IsClosed;

    internal ContextHandle Context
    {
        get
        {
            ObjectDisposedException.ThrowIf(IsDisposed, this);
            return _context;
        }
    }

    /// <summary>Borrows a cudaStream_t, which Dispose then leaves alone.</summary>
    /// <param name="handle">The stream, or 0 for the default one.</param>
    /// <param name="deviceId">The number of the stream's GPU.</param>
    public static CudaStream FromHandle(nint handle, int deviceId = 0) =>
        handle == 0 && deviceId == 0 && PlaitDevice.CudaCount == 0
            ? new(PlaitDevice.Cpu)
            : new(handle, PlaitDevice.Cuda(deviceId));

    /// <summary>Waits for the work that is queued.</summary>
    public void Synchronize() => Native.Check(Native.plait_context_synchronize(Context));

    /// <summary>Completes when the work queued so far has ended. No thread waits meanwhile.</summary>
    /// <param name="cancellationToken">Ends the wait, and not the work.</param>
    public Task SynchronizeAsync(CancellationToken cancellationToken = default) =>
        QueuedWork.Start((_, user) => Native.plait_context_notify(Context, QueuedWork.Callback, user), default)
            .WaitAsync(cancellationToken);

    /// <summary>Releases the stream. It waits for work on the CPU, but not for a GPU.</summary>
    public void Dispose() => _context.Dispose();

    /// <summary>Releases the stream once its work has ended.</summary>
    public async ValueTask DisposeAsync()
    {
        using (this)
        {
            if (!IsDisposed)
            {
                await SynchronizeAsync().ConfigureAwait(false);
            }
        }
    }

    /// <summary>The stream of the calls that are given none.</summary>
    internal static CudaStream DefaultOf(PlaitDevice device) =>
        s_defaults.GetOrAdd(device, static device => device.IsCuda ? new(0, device) : new(device));
}
