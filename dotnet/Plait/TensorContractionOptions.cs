namespace Plait;

/// <summary>A plan's options, as NVMath.Net names them. As there, a permutation reads only Blocking.</summary>
public sealed class TensorContractionOptions
{
    /// <summary>Whether Execute waits for the GPU. It is read once, by the plan's constructor.</summary>
    public bool Blocking { get; set; } = true;

    /// <summary>How much scratch memory a contraction may take.</summary>
    public WorksizePreference WorksizePreference { get; set; } = WorksizePreference.Recommended;

    /// <summary>A contraction's algorithm.</summary>
    public TensorAlgorithm Algorithm { get; set; } = TensorAlgorithm.Default;

    /// <summary>How a contraction is tuned.</summary>
    public ContractionAutotuneMode AutotuneMode { get; set; }
}

#pragma warning disable CS1591 // these values mean nothing to a permutation

/// <summary>The values of <see cref="TensorContractionOptions.WorksizePreference"/>.</summary>
public enum WorksizePreference { Min = 1, Recommended, Max }

/// <summary>The values of <see cref="TensorContractionOptions.Algorithm"/>.</summary>
public enum TensorAlgorithm { DefaultPatient = -6, Gett = -4, Tgett, Ttgt, Default }

/// <summary>The values of <see cref="TensorContractionOptions.AutotuneMode"/>.</summary>
public enum ContractionAutotuneMode { None, Auto, Benchmark }
