namespace Plait;

/// <summary>The CPU, or one CUDA GPU.</summary>
public readonly record struct PlaitDevice
{
    private const int CpuType = 1;
    private const int CudaType = 2;

    /// <summary>The CPU.</summary>
    public static PlaitDevice Cpu => default;

    /// <summary>The first GPU, or the CPU if there is none.</summary>
    public static PlaitDevice Default => CudaCount > 0 ? Cuda() : Cpu;

    /// <summary>The number of GPUs: 0 in a build without CUDA or without a driver.</summary>
    public static int CudaCount
    {
        get
        {
            Native.Check(Native.plait_cuda_device_count(out int count));
            return count;
        }
    }

    /// <summary>Whether this is a GPU.</summary>
    public bool IsCuda { get; private init; }

    /// <summary>The GPU's number, or 0 for the CPU.</summary>
    public int Index { get; private init; }

    internal Native.Device AsNative => new(IsCuda ? CudaType : CpuType, Index);

    /// <summary>The GPU of that number. Its first use checks that it exists.</summary>
    public static PlaitDevice Cuda(int index = 0) => new() { IsCuda = true, Index = index };

    /// <inheritdoc/>
    public override string ToString() => IsCuda ? $"cuda:{Index}" : "cpu";

    /// <summary>The GPU whose memory holds an address, or else the CPU.</summary>
    internal static PlaitDevice Holding(nint address)
    {
        Native.Check(Native.plait_device_of(address, out Native.Device device));
        return device.Type == CudaType ? Cuda(device.Index) : Cpu;
    }
}
