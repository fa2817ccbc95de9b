using System.Buffers;
using System.Numerics;

namespace Plait;

/// <summary>A planned permutation, B = alpha * op(A) + beta * B, of packed column-major tensors.</summary>
/// <remarks>
/// A call runs on the device that holds its operands, which must not overlap. With a beta of 0, B is
/// not read. Several threads may execute one plan.
/// </remarks>
public sealed class TensorPermutation : IDisposable, IAsyncDisposable
{
    private readonly PlanHandle _plan;
    private readonly TensorDataType _inputType;
    private readonly TensorDataType _outputType;
    private readonly long _count;
    private readonly bool _blocking;
    private readonly CudaStream? _givenStream;

    // The plan's own stream on each device that it has used. Its lock also guards _disposed.
    private readonly Dictionary<PlaitDevice, CudaStream> _ownStreams = [];
    private bool _disposed;

    /// <summary>Plans a permutation.</summary>
    /// <param name="extentA">A's extent along each axis. The first axis has stride 1.</param>
    /// <param name="modeA">A distinct label for each of A's axes.</param>
    /// <param name="modeB">The same labels, in the order of B's axes.</param>
    /// <param name="dataType">The type of A's elements.</param>
    /// <param name="opA">The operator that is applied to each element of A.</param>
    /// <param name="options">Says whether Execute waits for the GPU, as it does by default.</param>
    /// <param name="stream">
    /// A stream to borrow. By default the plan has its own, which is ordered with CUDA's default stream.
    /// </param>
    /// <param name="outputType">The type of B's elements. By default it is A's.</param>
    public unsafe TensorPermutation(
        long[] extentA,
        int[] modeA,
        int[] modeB,
        TensorDataType dataType = TensorDataType.Float32,
        CuTensorOperator opA = CuTensorOperator.Identity,
        TensorContractionOptions? options = null,
        CudaStream? stream = null,
        TensorDataType? outputType = null)
    {
        ArgumentNullException.ThrowIfNull(extentA);
        ExpectLabels(modeA, extentA.Length, nameof(modeA));
        ExpectLabels(modeB, extentA.Length, nameof(modeB));
        if (!Enum.IsDefined(opA))
        {
            throw new ArgumentOutOfRangeException(nameof(opA), opA, "This is no CuTensorOperator.");
        }
        _inputType = dataType;
        _outputType = outputType ?? dataType;
        _blocking = options?.Blocking ?? true;
        _givenStream = stream;
        var planned = new Native.PlanOptions(
            sizeof(Native.PlanOptions), ElementTypes.Of(_inputType), ElementTypes.Of(_outputType), (int)opA);
        Native.Check(Native.plait_plan_create(extentA.Length, extentA, modeA, modeB, planned, out _plan));
        Native.Check(Native.plait_plan_extent_b(_plan, out int rank, out long* extentB));
        ExtentB = Array.AsReadOnly(new ReadOnlySpan<long>(extentB, rank).ToArray());
        _count = ExtentB.Aggregate(1L, (count, extent) => count * extent);
    }

    /// <summary>B's extent along each axis.</summary>
    public IReadOnlyList<long> ExtentB { get; }

    /// <summary>Writes B = alpha * op(A), at addresses of a GPU or of the host.</summary>
    /// <remarks>Nothing can check the length of the memory behind an address.</remarks>
    public void Execute(nint pA, nint pB, double alpha = 1.0) => Execute(pA, pB, alpha, 0);

    /// <summary>Writes B = alpha * op(A) + beta * B, at addresses of a GPU or of the host.</summary>
    public void Execute(nint pA, nint pB, Complex alpha, Complex beta)
    {
        Operand a = At(pA, _inputType, nameof(pA));
        Run(_givenStream ?? StreamOn(a.Device), a, At(pB, _outputType, nameof(pB)), new(alpha, beta));
    }

    /// <summary>Writes B = alpha * op(A) on the CPU.</summary>
    public void Execute<T>(ReadOnlySpan<T> a, Span<T> b, double alpha = 1.0) where T : unmanaged =>
        Execute<T, T>(a, b, alpha, 0);

    /// <summary>Writes B = alpha * op(A) + beta * B on the CPU.</summary>
    public unsafe void Execute<TA, TB>(ReadOnlySpan<TA> a, Span<TB> b, Complex alpha, Complex beta)
        where TA : unmanaged
        where TB : unmanaged
    {
        fixed (void* input = a, output = b)
        {
            Run(
                StreamOn(PlaitDevice.Cpu),
                Holding<TA>((nint)input, a.Length, _inputType, PlaitDevice.Cpu, nameof(a)),
                Holding<TB>((nint)output, b.Length, _outputType, PlaitDevice.Cpu, nameof(b)),
                new(alpha, beta));
        }
    }

    /// <summary>Queues B = alpha * op(A), and completes when B is written. No thread waits meanwhile.</summary>
    /// <remarks>
    /// Wrong arguments throw at once. A token that is cancelled before the launch leaves B untouched, and
    /// cancels the task. Work that has been launched runs to its end.
    /// </remarks>
    public Task ExecuteAsync(nint pA, nint pB, double alpha = 1.0, CancellationToken ct = default) =>
        ExecuteAsync(pA, pB, alpha, 0, ct);

    /// <summary>Queues B = alpha * op(A) + beta * B, and completes when B is written.</summary>
    public Task ExecuteAsync(nint pA, nint pB, Complex alpha, Complex beta, CancellationToken ct = default)
    {
        Operand a = At(pA, _inputType, nameof(pA));
        Operand b = At(pB, _outputType, nameof(pB));
        return Start(_givenStream ?? StreamOn(a.Device), _ => (a, b), new(alpha, beta), ct);
    }

    /// <summary>Queues B = alpha * op(A), and keeps the buffers' memory until B is written.</summary>
    public Task ExecuteAsync<T>(DeviceBuffer<T> a, DeviceBuffer<T> b, double alpha = 1.0, CancellationToken ct = default)
        where T : unmanaged, INumberBase<T> =>
        ExecuteAsync<T, T>(a, b, alpha, 0, ct);

    /// <summary>Queues B = alpha * op(A) + beta * B, and keeps the buffers' memory until B is written.</summary>
    public Task ExecuteAsync<TA, TB>(
        DeviceBuffer<TA> a, DeviceBuffer<TB> b, Complex alpha, Complex beta, CancellationToken ct = default)
        where TA : unmanaged, INumberBase<TA>
        where TB : unmanaged, INumberBase<TB>
    {
        ArgumentNullException.ThrowIfNull(a);
        ArgumentNullException.ThrowIfNull(b);
        return Start(_givenStream ?? StreamOn(a.Device), Operands, new(alpha, beta), ct);

        (Operand, Operand) Operands(QueuedWork work)
        {
            work.Hold(a.Lease());
            work.Hold(b.Lease());
            return (
                Holding<TA>(a.PointerAsInt, a.Length, _inputType, a.Device, nameof(a)),
                Holding<TB>(b.PointerAsInt, b.Length, _outputType, b.Device, nameof(b)));
        }
    }

    /// <summary>Queues B = alpha * op(A) on the CPU, and pins the memory until B is written.</summary>
    public Task ExecuteAsync<T>(ReadOnlyMemory<T> a, Memory<T> b, double alpha = 1.0, CancellationToken ct = default)
        where T : unmanaged =>
        ExecuteAsync<T, T>(a, b, alpha, 0, ct);

    /// <summary>Queues B = alpha * op(A) + beta * B on the CPU, and pins the memory until B is written.</summary>
    public unsafe Task ExecuteAsync<TA, TB>(
        ReadOnlyMemory<TA> a, Memory<TB> b, Complex alpha, Complex beta, CancellationToken ct = default)
        where TA : unmanaged
        where TB : unmanaged
    {
        return Start(StreamOn(PlaitDevice.Cpu), Operands, new(alpha, beta), ct);

        (Operand, Operand) Operands(QueuedWork work)
        {
            MemoryHandle input = work.Hold(a.Pin());
            MemoryHandle output = work.Hold(b.Pin());
            return (
                Holding<TA>((nint)input.Pointer, a.Length, _inputType, PlaitDevice.Cpu, nameof(a)),
                Holding<TB>((nint)output.Pointer, b.Length, _outputType, PlaitDevice.Cpu, nameof(b)));
        }
    }

    /// <summary>Completes when the work queued so far on the plan's streams has ended.</summary>
    /// <param name="ct">Ends the wait, and not the work.</param>
    public Task SynchronizeAsync(CancellationToken ct = default)
    {
        lock (_ownStreams)
        {
            ObjectDisposedException.ThrowIf(_disposed, this);
            return WhenIdle(ct);
        }
    }

    /// <summary>Releases the plan. Queued work goes on, and that on the CPU is waited for.</summary>
    public void Dispose()
    {
        CudaStream[] streams;
        lock (_ownStreams)
        {
            _disposed = true;
            streams = [.. _ownStreams.Values];
        }
        _plan.Dispose();
        foreach (CudaStream stream in streams)
        {
            stream.Dispose();
        }
    }

    /// <summary>Releases the plan once its work has ended.</summary>
    public async ValueTask DisposeAsync()
    {
        using (this)
        {
            Task idle;
            lock (_ownStreams)
            {
                idle = _disposed ? Task.CompletedTask : WhenIdle(default);
                _disposed = true;
            }
            await idle.ConfigureAwait(false);
        }
    }

    private static void ExpectLabels(int[] modes, int rank, string argument)
    {
        ArgumentNullException.ThrowIfNull(modes, argument);
        if (modes.Length != rank)
        {
            throw new ArgumentException($"There must be a label for each of {rank} extents, not {modes.Length}.", argument);
        }
    }

    private static Operand Holding<T>(nint address, long length, TensorDataType type, PlaitDevice device, string argument)
        where T : unmanaged =>
        new(address, ElementTypes.Count<T>(type, length, argument), ElementTypes.Of(type), device);

    private Operand At(nint address, TensorDataType type, string argument)
    {
        ObjectDisposedException.ThrowIf(_disposed, this);
        if (_count == 0)
        {
            return new(0, 0, ElementTypes.Of(type), _givenStream?.Device ?? PlaitDevice.Cpu);
        }
        return address == 0
            ? throw new ArgumentNullException(argument)
            : new(address, _count, ElementTypes.Of(type), PlaitDevice.Holding(address));
    }

    private CudaStream StreamOn(PlaitDevice device)
    {
        lock (_ownStreams)
        {
            ObjectDisposedException.ThrowIf(_disposed, this);
            if (_givenStream?.Device == device)
            {
                return _givenStream;
            }
            if (!_ownStreams.TryGetValue(device, out CudaStream? stream))
            {
                _ownStreams[device] = stream = new CudaStream(device, nonBlocking: false);
            }
            return stream;
        }
    }

    // A borrowed stream that its owner has disposed can no longer be waited for.
    private Task WhenIdle(CancellationToken ct) => Task.WhenAll(
        _ownStreams.Values.Append(_givenStream)
            .Where(stream => stream is { IsDisposed: false })
            .Select(stream => stream!.SynchronizeAsync(ct)));

    private unsafe void Run(CudaStream stream, Operand a, Operand b, Native.Factors factors)
    {
        long shapeA, shapeB;
        Native.Check(Native.plait_plan_execute(_plan, stream.Context, a.ToTensor(&shapeA), factors, b.ToTensor(&shapeB)));
        if (_blocking && stream.Device.IsCuda)
        {
            stream.Synchronize();
        }
    }

    private unsafe Task Start(
        CudaStream stream, Func<QueuedWork, (Operand A, Operand B)> operands, Native.Factors factors, CancellationToken ct)
    {
        ObjectDisposedException.ThrowIf(_disposed, this);
        return QueuedWork.Start(Enqueue, ct);

        Native.Status Enqueue(QueuedWork work, nint user)
        {
            (Operand a, Operand b) = operands(work);
            var options = new Native.AsyncOptions(sizeof(Native.AsyncOptions), work.TokenOf(ct), QueuedWork.Callback, user);
            long shapeA, shapeB;
            return Native.plait_plan_execute_async(
                _plan, stream.Context, a.ToTensor(&shapeA), factors, b.ToTensor(&shapeB), options, 0);
        }
    }
}
