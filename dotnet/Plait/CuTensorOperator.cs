namespace Plait;

/// <summary>An operator that is applied to each element x. The names and numbers are cuTENSOR's.</summary>
public enum CuTensorOperator
{
    /// <summary>x.</summary>
    Identity = 1,
    /// <summary>The square root.</summary>
    Sqrt = 2,
    /// <summary>A binary operator, which a permutation refuses.</summary>
    Add = 3,
    /// <summary>A binary operator, which a permutation refuses.</summary>
    Mul = 5,
    /// <summary>A binary operator, which a permutation refuses.</summary>
    Max = 6,
    /// <summary>A binary operator, which a permutation refuses.</summary>
    Min = 7,
    /// <summary>max(x, 0), which keeps NaN.</summary>
    Relu = 8,
    /// <summary>The complex conjugate.</summary>
    Conj = 9,
    /// <summary>1 / x.</summary>
    Rcp = 10,
    /// <summary>1 / (1 + exp(-x)).</summary>
    Sigmoid = 11,
    /// <summary>The hyperbolic tangent.</summary>
    Tanh = 12,
    /// <summary>exp(x).</summary>
    Exp = 22,
    /// <summary>The natural logarithm.</summary>
    Log = 23,
    /// <summary>The absolute value.</summary>
    Abs = 24,
    /// <summary>-x.</summary>
    Neg = 25,
    /// <summary>The sine.</summary>
    Sin = 26,
    /// <summary>The cosine.</summary>
    Cos = 27,
    /// <summary>The tangent.</summary>
    Tan = 28,
    /// <summary>The hyperbolic sine.</summary>
    Sinh = 29,
    /// <summary>The hyperbolic cosine.</summary>
    Cosh = 30,
    /// <summary>The inverse of Sin.</summary>
    Asin = 31,
    /// <summary>The inverse of Cos.</summary>
    Acos = 32,
    /// <summary>The inverse of Tan.</summary>
    Atan = 33,
    /// <summary>The inverse of Sinh.</summary>
    Asinh = 34,
    /// <summary>The inverse of Cosh.</summary>
    Acosh = 35,
    /// <summary>The inverse of Tanh.</summary>
    Atanh = 36,
    /// <summary>x, rounded up.</summary>
    Ceil = 37,
    /// <summary>x, rounded down.</summary>
    Floor = 38,
    /// <summary>x * Tanh(SoftPlus(x)).</summary>
    Mish = 39,
    /// <summary>x * Sigmoid(x).</summary>
    Swish = 40,
    /// <summary>Log(1 + exp(x)).</summary>
    SoftPlus = 41,
    /// <summary>x / (1 + Abs(x)).</summary>
    SoftSign = 42,
}
