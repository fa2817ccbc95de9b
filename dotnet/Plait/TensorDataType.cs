using System.Numerics;
using System.Runtime.CompilerServices;

namespace Plait;

/// <summary>The type of a tensor's elements. The numbers are those of cudaDataType.</summary>
public enum TensorDataType
{
    /// <summary>Single precision, held in <see cref="float"/>.</summary>
    Float32 = 0,
    /// <summary>Double precision, held in <see cref="double"/>.</summary>
    Float64 = 1,
    /// <summary>Half precision, held in <see cref="Half"/> or as bits in <see cref="ushort"/>.</summary>
    Float16 = 2,
    /// <summary>A real and an imaginary <see cref="float"/>.</summary>
    Complex64 = 4,
    /// <summary>A <see cref="Complex"/>, or a real and an imaginary <see cref="double"/>.</summary>
    Complex128 = 5,
    /// <summary>A <see cref="byte"/>.</summary>
    UInt8 = 8,
    /// <summary>An <see cref="int"/>, which can only be moved.</summary>
    Int32 = 10,
    /// <summary>The upper half of a float's bits, held in <see cref="ushort"/>.</summary>
    BFloat16 = 14,
    /// <summary>A <see cref="long"/>, which can only be moved.</summary>
    Int64 = 24,
}

/// <summary>What the C interface calls each TensorDataType, and which .NET types hold it.</summary>
internal static class ElementTypes
{
    private const byte Int = 0, UInt = 1, Float = 2, BFloat = 4, Pair = 5;

    internal static Native.DataType Of(TensorDataType dataType) => Describe(dataType).Native;

    /// <summary>The number of a tensor's elements in that many of T. Throws if T is another kind of number.</summary>
    internal static long Count<T>(TensorDataType dataType, long length, string argument) where T : unmanaged
    {
        (Native.DataType native, Type holder, Type other) = Describe(dataType);
        int size = native.Bits / 8;
        // A struct of the caller's own, such as a pair of floats, is known only by its size.
        bool isNumber = typeof(T).IsPrimitive || typeof(T) == typeof(Half) || typeof(T) == typeof(Complex)
            || typeof(T) == typeof(decimal);
        if (isNumber ? typeof(T) != holder && typeof(T) != other : Unsafe.SizeOf<T>() != size)
        {
            throw new ArgumentException($"The plan's {dataType} elements cannot be held in {typeof(T).Name}.", argument);
        }
        return length * Unsafe.SizeOf<T>() / size;
    }

    private static (Native.DataType Native, Type Holder, Type Other) Describe(TensorDataType dataType) => dataType switch
    {
        TensorDataType.Float32 => (new(Float, 32), typeof(float), typeof(float)),
        TensorDataType.Float64 => (new(Float, 64), typeof(double), typeof(double)),
        TensorDataType.Float16 => (new(Float, 16), typeof(Half), typeof(ushort)),
        TensorDataType.BFloat16 => (new(BFloat, 16), typeof(ushort), typeof(short)),
        TensorDataType.Complex64 => (new(Pair, 64), typeof(float), typeof(float)),
        TensorDataType.Complex128 => (new(Pair, 128), typeof(Complex), typeof(double)),
        TensorDataType.UInt8 => (new(UInt, 8), typeof(byte), typeof(byte)),
        TensorDataType.Int32 => (new(Int, 32), typeof(int), typeof(uint)),
        TensorDataType.Int64 => (new(Int, 64), typeof(long), typeof(ulong)),
        _ => throw new ArgumentOutOfRangeException(nameof(dataType), dataType, "This is no TensorDataType."),
    };
}
