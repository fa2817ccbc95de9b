using System.Runtime.InteropServices;

namespace Plait;

/// <summary>A handle of the C interface, which the garbage collector destroys if nobody else does.</summary>
internal abstract class PlaitHandle() : SafeHandle(0, ownsHandle: true)
{
    public override bool IsInvalid => handle == 0;
}

internal sealed class ContextHandle : PlaitHandle
{
    protected override bool ReleaseHandle() => Native.plait_context_destroy(handle) == Native.Status.Ok;
}

internal sealed class PlanHandle : PlaitHandle
{
    protected override bool ReleaseHandle() => Native.plait_plan_destroy(handle) == Native.Status.Ok;
}

internal sealed class TokenHandle : PlaitHandle
{
    protected override bool ReleaseHandle() => Native.plait_token_destroy(handle) == Native.Status.Ok;
}

internal sealed class ArrayHandle : PlaitHandle
{
    /// <summary>Keeps the memory until the result is disposed, even if this handle is disposed first.</summary>
    internal IDisposable Lease()
    {
        bool added = false;
        DangerousAddRef(ref added);
        return new Reference(this);
    }

    // Any stream may still use the memory, so this waits for the whole GPU, as cudaFree does.
    protected override bool ReleaseHandle()
    {
        if (Native.plait_array_tensor(handle, out Native.Tensor tensor) == Native.Status.Ok)
        {
            _ = Native.plait_device_synchronize(tensor.Device);
        }
        return Native.plait_array_destroy(handle) == Native.Status.Ok;
    }

    private sealed class Reference(ArrayHandle array) : IDisposable
    {
        public void Dispose() => array.DangerousRelease();
    }
}
