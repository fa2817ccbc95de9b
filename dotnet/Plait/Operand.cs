namespace Plait;

/// <summary>A flat run of elements in memory that stays where it is.</summary>
internal readonly record struct Operand(nint Address, long Length, Native.DataType DataType, PlaitDevice Device)
{
    /// <summary>The operand as a DLTensor, whose shape is kept in a local of the caller.</summary>
    internal unsafe Native.Tensor ToTensor(long* shape)
    {
        *shape = Length;
        return new(Address, Device.AsNative, 1, DataType, (nint)shape);
    }
}
