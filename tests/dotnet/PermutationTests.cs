using System.Numerics;
using Plait;
using static Expect;

/// <summary>The results and the refusals of TensorPermutation.</summary>
internal static class PermutationTests
{
    private static readonly float[] s_example = [0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11];

    private static TensorPermutation Example() => new([2, 3, 2], [7, 8, 9], [9, 7, 8]);

    public static async Task AProgramForNVMathNetRunsByItsNames()
    {
        await using var stream = new CudaStream(nonBlocking: true);
        await using var a = new DeviceBuffer<float>(length: 12);
        await using var b = DeviceBuffer<float>.AllocAsync(12, stream);
        var options = new TensorContractionOptions { Blocking = false, Algorithm = TensorAlgorithm.Default };
        await using var plan = new TensorPermutation(
            extentA: [2, 3, 2], modeA: [7, 8, 9], modeB: [9, 7, 8], dataType: TensorDataType.Float32,
            opA: CuTensorOperator.Neg, options: options, stream: stream);
        await a.CopyFromAsync(Counting(12), stream);
        await plan.ExecuteAsync(a: a, b: b, alpha: -1.0, ct: default);
        Equal(b.ToArray(), s_example);
        plan.Execute(pA: a.PointerAsInt, pB: b.PointerAsInt, alpha: -2.0);
        await plan.SynchronizeAsync(ct: default);
        var result = new float[12];
        await b.CopyToAsync(result, stream);
        Equal(result.Select(x => x / 2), s_example);
    }

    public static async Task AddressesRunWhereTheyLie(PlaitDevice device)
    {
        using DeviceBuffer<float> a = Upload(device, Counting(12)), b = new(12, device);
        using TensorPermutation plan = Example();
        Equal(plan.ExtentB, 2, 2, 3);
        plan.Execute(a.PointerAsInt, b.PointerAsInt);
        Equal(b.ToArray(), s_example);
        await plan.ExecuteAsync(a.PointerAsInt, b.PointerAsInt, 2, beta: 2);
        plan.Execute(a.PointerAsInt, b.PointerAsInt, -1, beta: 0.5);
        Equal(b.ToArray(), s_example);
    }

    public static async Task SpansAndMemoryRunOnTheCpu()
    {
        using TensorPermutation plan = Example();
        var b = new float[14];
        plan.Execute(Counting(12), b.AsSpan(1));
        Equal(b, [0, .. s_example, 0]);
        await plan.ExecuteAsync<float, float>(Counting(12), b.AsMemory(1), 3, beta: -2);
        Equal(b, [0, .. s_example, 0]);
        await plan.ExecuteAsync<float>(Counting(12), b);
        Equal(b[..12], s_example);
    }

    public static async Task EachTypeHasItsHolders(PlaitDevice device)
    {
        async Task<TB[]> Transposed<TA, TB>(TensorDataType from, TensorDataType to, TA[] a, TB[] b, Complex alpha)
            where TA : unmanaged, INumberBase<TA>
            where TB : unmanaged, INumberBase<TB>
        {
            using var plan = new TensorPermutation([2, 2], [0, 1], [1, 0], from, outputType: to);
            using DeviceBuffer<TA> input = Upload(device, a);
            using DeviceBuffer<TB> output = Upload(device, b);
            await plan.ExecuteAsync(input, output, alpha, 0);
            return output.ToArray();
        }
        byte[] bytes = [1, 2, 3, 4];
        Equal(await Transposed(TensorDataType.UInt8, TensorDataType.Float16, bytes, new Half[4], 0.5),
            (Half)0.5, (Half)1.5, (Half)1, (Half)2);
        Equal<ushort>(await Transposed(TensorDataType.UInt8, TensorDataType.BFloat16, bytes, new ushort[4], 1),
            0x3F80, 0x4040, 0x4000, 0x4080);
        Equal(await Transposed(TensorDataType.Float32, TensorDataType.Complex64, Counting(4), new float[8], new(1, 2)),
            0, 0, 2, 4, 1, 2, 3, 6);
        Equal(await Transposed<double, Complex>(TensorDataType.Float64, TensorDataType.Complex128, [1, 2, 3, 4], new Complex[4], 2),
            2, 6, 4, 8);
        Equal(await Transposed<int, int>(TensorDataType.Int32, TensorDataType.Int32, [1, 2, 3, 4], new int[4], 1), 1, 3, 2, 4);
        Equal(await Transposed<long, long>(TensorDataType.Int64, TensorDataType.Int64, [1, 2, 3, 4], new long[4], 1), 1, 3, 2, 4);
    }

    public static void EachOperatorHasItsNumber()
    {
        double Sigmoid(double x) => 1 / (1 + Math.Exp(-x));
        double SoftPlus(double x) => Math.Log(1 + Math.Exp(x));
        var formulas = new Dictionary<string, Func<double, double>>
        {
            ["Identity"] = x => x,
            ["Conj"] = x => x,
            ["Relu"] = x => Math.Max(x, 0),
            ["Rcp"] = x => 1 / x,
            ["Neg"] = x => -x,
            ["Ceil"] = Math.Ceiling,
            ["Sigmoid"] = Sigmoid,
            ["SoftPlus"] = SoftPlus,
            ["Swish"] = x => x * Sigmoid(x),
            ["Mish"] = x => x * Math.Tanh(SoftPlus(x)),
            ["SoftSign"] = x => x / (1 + Math.Abs(x)),
        };
        double[] a = [-0.4, 0.7, 1.6], b = new double[3];
        foreach (CuTensorOperator op in Enum.GetValues<CuTensorOperator>())
        {
            TensorPermutation Plan() => new([3], [0], [0], TensorDataType.Float64, op);
            if (op is CuTensorOperator.Add or CuTensorOperator.Mul or CuTensorOperator.Max or CuTensorOperator.Min)
            {
                Throws<ArgumentException>("unary operator", () => Plan());
                continue;
            }
            Func<double, double> formula = formulas.GetValueOrDefault($"{op}")
                ?? typeof(Math).GetMethod($"{op}", [typeof(double)])!.CreateDelegate<Func<double, double>>();
            using TensorPermutation plan = Plan();
            plan.Execute<double>(a, b);
            Equal(b.Select(x => (float)x), [.. a.Select(x => (float)formula(x))]);
        }
    }

    public static void EmptyTensorsAndScalarsWork()
    {
        using TensorPermutation empty = new([3, 0], [0, 1], [1, 0]), scalar = new([], [], []);
        empty.Execute(0, 0);
        empty.Execute<float>([], []);
        var b = new float[1];
        scalar.Execute<float>([3], b, 2);
        Equal(b, 6);
    }

    public static void BadPlansAreRefused()
    {
        Throws<ArgumentNullException>("extentA", () => _ = new TensorPermutation(null!, [0], [0]));
        Throws<ArgumentNullException>("modeA", () => _ = new TensorPermutation([2], null!, [0]));
        Throws<ArgumentNullException>("modeB", () => _ = new TensorPermutation([2], [0], null!));
        Throws<ArgumentException>("modeB", () => _ = new TensorPermutation([2, 2], [0, 1], [0]));
        Throws<ArgumentException>("repeated", () => _ = new TensorPermutation([2, 2], [0, 0], [0, 1]));
        Throws<ArgumentException>("repeated", () => _ = new TensorPermutation([2, 2], [0, 1], [0, 0]));
        Throws<ArgumentException>("not among", () => _ = new TensorPermutation([2, 2], [0, 1], [0, 2]));
        Throws<ArgumentException>("negative", () => _ = new TensorPermutation([-2], [0], [0]));
        Throws<ArgumentException>("dataType", () => _ = new TensorPermutation([2], [0], [0], (TensorDataType)99));
        Throws<ArgumentException>("opA", () => _ = new TensorPermutation([2], [0], [0], opA: 0));
        Throws<ArgumentException>("cannot convert", () => _ = new TensorPermutation([2], [0], [0], outputType: TensorDataType.UInt8));
    }

    public static void BadOperandsLeaveTheOutputAlone(PlaitDevice device)
    {
        using DeviceBuffer<float> a = Upload(device, Counting(12)), b = Upload(device, s_example), few = new(11, device);
        using var doubles = new DeviceBuffer<double>(12, device);
        using TensorPermutation plan = Example();
        Throws<ArgumentNullException>("pA", () => plan.Execute(0, b.PointerAsInt));
        Throws<ArgumentNullException>("pB", () => plan.ExecuteAsync(a.PointerAsInt, 0));
        Throws<ArgumentNullException>("'a'", () => plan.ExecuteAsync(null!, b));
        Throws<ArgumentException>("a is too short", () => plan.ExecuteAsync(few, b));
        Throws<ArgumentException>("b is too short", () => plan.Execute<float>(Counting(12), new float[11]));
        Throws<ArgumentException>("b is too short", () => plan.ExecuteAsync<float>(Counting(12), Memory<float>.Empty));
        Throws<ArgumentException>("Double", () => plan.ExecuteAsync(doubles, b, 1, 0));
        Throws<ArgumentException>("overlap", () => plan.ExecuteAsync(b, b));
        Throws<ArgumentException>("aligned", () => plan.Execute(a.PointerAsInt + 1, b.PointerAsInt));
        Throws<ArgumentException>("beta must be real", () => plan.ExecuteAsync(a, b, 1, Complex.ImaginaryOne));
        Equal(b.ToArray(), s_example);
    }
}
