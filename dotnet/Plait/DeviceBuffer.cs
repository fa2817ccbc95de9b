using System.Numerics;
using System.Runtime.CompilerServices;

namespace Plait;

/// <summary>An uninitialised array in the memory of a device.</summary>
/// <remarks>
/// A call without a stream has finished when it returns. With one, it is ordered on that stream, and
/// only the host's memory is sure to be done with.
/// </remarks>
/// <typeparam name="T">The type of the elements.</typeparam>
public sealed class DeviceBuffer<T> : IDisposable, IAsyncDisposable where T : unmanaged, INumberBase<T>
{
    private readonly ArrayHandle _array;
    private readonly nint _address;
    private volatile bool _disposed;

    /// <summary>Allocates on <see cref="PlaitDevice.Default"/>.</summary>
    /// <param name="length">The number of elements.</param>
    public DeviceBuffer(long length) : this(length, PlaitDevice.Default)
    {
    }

    /// <summary>Allocates on a device.</summary>
    /// <param name="length">The number of elements.</param>
    /// <param name="device">Where the memory lies.</param>
    public unsafe DeviceBuffer(long length, PlaitDevice device)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(length);
        Length = length;
        Device = device;
        CudaStream stream = CudaStream.DefaultOf(device);
        long* shape = stackalloc long[] { length, sizeof(T) };
        Native.Check(Native.plait_array_create(stream.Context, Bytes, 2, shape, out _array));
        Native.Check(Native.plait_array_tensor(_array.DangerousGetHandle(), out Native.Tensor tensor));
        _address = tensor.Data;
        stream.Synchronize(); // only then may other streams use the memory
    }

    /// <summary>The number of elements.</summary>
    public long Length { get; }

    /// <summary>The number of bytes.</summary>
    public nuint SizeInBytes => (nuint)Length * (nuint)Unsafe.SizeOf<T>();

    /// <summary>The device on which the memory lies.</summary>
    public PlaitDevice Device { get; }

    /// <summary>The address of the first element. It is valid while the buffer is kept and not disposed.</summary>
    public nint PointerAsInt
    {
        get
        {
            ObjectDisposedException.ThrowIf(_disposed, this);
            return _address;
        }
    }

    /// <inheritdoc cref="PointerAsInt"/>
    public unsafe void* Pointer => (void*)PointerAsInt;

    private static Native.DataType Bytes => ElementTypes.Of(TensorDataType.UInt8);

    /// <summary>Allocates on the device of a stream.</summary>
    public static DeviceBuffer<T> AllocAsync(long length, CudaStream stream)
    {
        ArgumentNullException.ThrowIfNull(stream);
        return new(length, stream.Device);
    }

    /// <summary>Copies from the host to the start of the buffer.</summary>
    public unsafe void CopyFrom(ReadOnlySpan<T> source, CudaStream? stream = null)
    {
        ArgumentOutOfRangeException.ThrowIfGreaterThan(source.Length, Length);
        using IDisposable lease = Lease();
        fixed (T* host = source)
        {
            Copy(BytesAt((nint)host, source.Length, PlaitDevice.Cpu), BytesAt(_address, source.Length, Device), stream);
        }
    }

    /// <summary>Copies another buffer of the same device to the start of this one.</summary>
    public void CopyFrom(DeviceBuffer<T> other, CudaStream stream)
    {
        ArgumentNullException.ThrowIfNull(other);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(other.Length, Length);
        using IDisposable lease = Lease(), otherLease = other.Lease();
        Copy(BytesAt(other._address, other.Length, other.Device), BytesAt(_address, other.Length, Device), stream);
    }

    /// <summary>Copies the whole buffer to the host.</summary>
    public unsafe void CopyTo(Span<T> destination, CudaStream? stream = null)
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(destination.Length, Length);
        using IDisposable lease = Lease();
        fixed (T* host = destination)
        {
            Copy(BytesAt(_address, Length, Device), BytesAt((nint)host, Length, PlaitDevice.Cpu), stream);
        }
    }

    /// <summary>Copies from the host, as CopyFrom does, and completes when the stream has done so.</summary>
    public async Task CopyFromAsync(T[] source, CudaStream stream, CancellationToken ct = default)
    {
        ArgumentNullException.ThrowIfNull(source);
        ArgumentNullException.ThrowIfNull(stream);
        ct.ThrowIfCancellationRequested();
        CopyFrom(source, stream);
        await stream.SynchronizeAsync(ct).ConfigureAwait(false);
    }

    /// <summary>Copies to the host, as CopyTo does. The task is complete when the call returns.</summary>
    public Task CopyToAsync(T[] destination, CudaStream stream, CancellationToken ct = default)
    {
        ArgumentNullException.ThrowIfNull(destination);
        ArgumentNullException.ThrowIfNull(stream);
        if (ct.IsCancellationRequested)
        {
            return Task.FromCanceled(ct);
        }
        CopyTo(destination, stream);
        return Task.CompletedTask;
    }

    /// <summary>Returns a copy on the host.</summary>
    public T[] ToArray()
    {
        var values = new T[Length];
        CopyTo(values);
        return values;
    }

    /// <summary>Sets every byte to zero.</summary>
    public unsafe void Clear(CudaStream? stream = null)
    {
        using IDisposable lease = Lease();
        long shape;
        Native.Tensor tensor = BytesAt(_address, Length, Device).ToTensor(&shape);
        Native.Check(Native.plait_fill_zeros(StreamOf(stream).Context, tensor));
        Finish(stream);
    }

    /// <summary>Releases the memory, once the GPU and any ExecuteAsync have done with it.</summary>
    public void Dispose()
    {
        _disposed = true;
        _array.Dispose();
    }

    /// <inheritdoc cref="Dispose"/>
    public ValueTask DisposeAsync()
    {
        Dispose();
        return ValueTask.CompletedTask;
    }

    /// <summary>Keeps the memory until the result is disposed.</summary>
    internal IDisposable Lease()
    {
        ObjectDisposedException.ThrowIf(_disposed, this);
        return _array.Lease();
    }

    private static Operand BytesAt(nint address, long length, PlaitDevice device) =>
        new(address, length * Unsafe.SizeOf<T>(), Bytes, device);

    private unsafe void Copy(Operand from, Operand to, CudaStream? stream)
    {
        long fromShape, toShape;
        Native.Check(Native.plait_copy(StreamOf(stream).Context, from.ToTensor(&fromShape), to.ToTensor(&toShape)));
        Finish(stream);
    }

    private CudaStream StreamOf(CudaStream? stream) => stream ?? CudaStream.DefaultOf(Device);

    private void Finish(CudaStream? stream)
    {
        if (stream is null)
        {
            CudaStream.DefaultOf(Device).Synchronize();
        }
    }
}
