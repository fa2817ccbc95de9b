using System.Runtime.InteropServices;

namespace Plait;

/// <summary>
/// Native work as a task. The library calls back when the work has ended, so no thread waits for it.
/// </summary>
internal sealed class QueuedWork : IDisposable
{
    private readonly Stack<IDisposable> _held = new();

    // The callback's thread may not enter the library again, so nothing may continue on it.
    private readonly TaskCompletionSource<Exception?> _ended = new(TaskCreationOptions.RunContinuationsAsynchronously);

    /// <summary>The plait_callback that goes with the argument which Start supplies.</summary>
    internal static unsafe nint Callback => (nint)(delegate* unmanaged<Native.Status, nint, void>)&OnEnded;

    /// <summary>
    /// Calls enqueue(work, argument), which queues the work with the callback, and throws if that fails.
    /// </summary>
    internal static Task Start(Func<QueuedWork, nint, Native.Status> enqueue, CancellationToken ct)
    {
        var work = new QueuedWork();
        GCHandle argument = GCHandle.Alloc(work);
        try
        {
            Native.Check(enqueue(work, GCHandle.ToIntPtr(argument)));
        }
        catch (Exception error)
        {
            argument.Free();
            work.Dispose();
            if (error is OperationCanceledException)
            {
                return Task.FromCanceled(ct);
            }
            throw;
        }
        return work.FinishAsync(ct);
    }

    /// <summary>Keeps something until the work has ended, and then disposes it.</summary>
    internal T Hold<T>(T resource) where T : IDisposable
    {
        _held.Push(resource);
        return resource;
    }

    /// <summary>A plait_token that follows a .NET one until the work has ended.</summary>
    internal nint TokenOf(CancellationToken ct)
    {
        if (!ct.CanBeCanceled)
        {
            return 0;
        }
        Native.Check(Native.plait_token_create(out TokenHandle token));
        Hold(token);
        Hold(ct.UnsafeRegister(_ => Native.Check(Native.plait_token_cancel(token)), null));
        return token.DangerousGetHandle();
    }

    public void Dispose()
    {
        while (_held.TryPop(out IDisposable? resource))
        {
            resource.Dispose();
        }
    }

    [UnmanagedCallersOnly]
    private static void OnEnded(Native.Status status, nint user)
    {
        GCHandle argument = GCHandle.FromIntPtr(user);
        var work = (QueuedWork)argument.Target!;
        argument.Free();
        work._ended.SetResult(Native.ExceptionOf(status));
    }

    private async Task FinishAsync(CancellationToken ct)
    {
        Exception? error = await _ended.Task.ConfigureAwait(false);
        Dispose();
        if (error is not null)
        {
            throw error is OperationCanceledException ? new OperationCanceledException(ct) : error;
        }
    }
}
