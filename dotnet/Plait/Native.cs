using System.Numerics;
using System.Runtime.InteropServices;

namespace Plait;

/// <summary>The part of plait/plait.h that this package uses.</summary>
internal static unsafe class Native
{
    private const string Library = "plait_c";

    internal enum Status
    {
        Ok,
        ValueError,
        TypeError,
        MemoryError,
        DeviceError,
        InternalError,
        Cancelled,
    }

    internal readonly record struct Device(int Type, int Index);

    internal readonly record struct DataType(byte Code, byte Bits, ushort Lanes = 1);

    internal readonly record struct Factors(Complex Alpha, Complex Beta);

    /// <summary>A DLTensor. Its shape is an address, so it lives no longer than one call.</summary>
    internal readonly record struct Tensor(
        nint Data, Device Device, int Rank, DataType DataType, nint Shape, nint Strides = 0, ulong ByteOffset = 0);

    internal readonly record struct PlanOptions(int Size, DataType Input, DataType Output, int Op, int Order = 0);

    internal readonly record struct AsyncOptions(int Size, nint Token, nint Callback, nint User);

    /// <summary>The exception for a status, with this thread's message, or null for none.</summary>
    internal static Exception? ExceptionOf(Status status)
    {
        if (status == Status.Ok)
        {
            return null;
        }
        string? message = Marshal.PtrToStringUTF8(plait_last_error());
        return status switch
        {
            Status.ValueError or Status.TypeError => new ArgumentException(message),
            Status.MemoryError => new InsufficientMemoryException(message),
            Status.DeviceError => new CudaException(message),
            Status.Cancelled => new OperationCanceledException(message),
            _ => new InvalidOperationException(message),
        };
    }

    internal static void Check(Status status)
    {
        if (ExceptionOf(status) is { } error)
        {
            throw error;
        }
    }

    [DllImport(Library)]
    private static extern nint plait_last_error();

    [DllImport(Library)]
    internal static extern Status plait_cuda_device_count(out int count);

    [DllImport(Library)]
    internal static extern Status plait_device_of(nint address, out Device device);

    [DllImport(Library)]
    internal static extern Status plait_device_synchronize(Device device);

    [DllImport(Library)]
    internal static extern Status plait_context_create_cpu(int threads, out ContextHandle context);

    [DllImport(Library)]
    internal static extern Status plait_context_create_cuda(int device, nint stream, out ContextHandle context);

    [DllImport(Library)]
    internal static extern Status plait_context_create_stream(int device, int nonBlocking, out ContextHandle context);

    [DllImport(Library)]
    internal static extern Status plait_context_stream(ContextHandle context, out nint stream);

    [DllImport(Library)]
    internal static extern Status plait_context_synchronize(ContextHandle context);

    [DllImport(Library)]
    internal static extern Status plait_context_notify(ContextHandle context, nint callback, nint user);

    [DllImport(Library)]
    internal static extern Status plait_context_destroy(nint context);

    [DllImport(Library)]
    internal static extern Status plait_array_create(
        ContextHandle context, DataType dataType, int rank, long* shape, out ArrayHandle array);

    [DllImport(Library)]
    internal static extern Status plait_array_tensor(nint array, out Tensor tensor);

    [DllImport(Library)]
    internal static extern Status plait_array_destroy(nint array);

    [DllImport(Library)]
    internal static extern Status plait_copy(ContextHandle context, in Tensor from, in Tensor to);

    [DllImport(Library)]
    internal static extern Status plait_fill_zeros(ContextHandle context, in Tensor tensor);

    [DllImport(Library)]
    internal static extern Status plait_plan_create(
        int rank, long[] extentA, int[] modeA, int[] modeB, in PlanOptions options, out PlanHandle plan);

    [DllImport(Library)]
    internal static extern Status plait_plan_extent_b(PlanHandle plan, out int rank, out long* extentB);

    [DllImport(Library)]
    internal static extern Status plait_plan_execute(
        PlanHandle plan, ContextHandle context, in Tensor a, in Factors factors, in Tensor b);

    [DllImport(Library)]
    internal static extern Status plait_plan_execute_async(
        PlanHandle plan, ContextHandle context, in Tensor a, in Factors factors, in Tensor b,
        in AsyncOptions options, nint completion);

    [DllImport(Library)]
    internal static extern Status plait_plan_destroy(nint plan);

    [DllImport(Library)]
    internal static extern Status plait_token_create(out TokenHandle token);

    [DllImport(Library)]
    internal static extern Status plait_token_cancel(TokenHandle token);

    [DllImport(Library)]
    internal static extern Status plait_token_destroy(nint token);
}
