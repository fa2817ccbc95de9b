using Plait;
using static Expect;

/// <summary>Asynchronous calls, cancellation, disposal and buffers.</summary>
internal static class LifetimeTests
{
    private static TensorPermutation Transpose(long side, CudaStream? stream = null) =>
        new([side, side], [0, 1], [1, 0], stream: stream);

    public static async Task ACancelledTokenLeavesTheOutputAlone(PlaitDevice device)
    {
        using DeviceBuffer<float> a = Upload(device, Counting(4)), b = Upload(device, 9f, 9, 9, 9);
        using TensorPermutation plan = Transpose(2);
        var token = new CancellationToken(canceled: true);
        await Cancelled(plan.ExecuteAsync(a, b, 1, token), token);
        await Cancelled(plan.ExecuteAsync(a.PointerAsInt, b.PointerAsInt, ct: token), token);
        Equal(b.ToArray(), 9, 9, 9, 9);
    }

    public static async Task QueuedCallsRunInOrderOrAreCancelledWhole(PlaitDevice device)
    {
        const int Side = 500;
        using DeviceBuffer<float> ones = Upload(device, [.. Enumerable.Repeat(1f, Side * Side)]), sum = new(Side * Side, device);
        sum.Clear();
        using TensorPermutation plan = Transpose(Side);
        using var source = new CancellationTokenSource();
        Task[] tasks = [.. Enumerable.Range(0, 200).Select(_ => plan.ExecuteAsync(ones, sum, 1, 1, source.Token))];
        source.Cancel();
        await Task.WhenAny(Task.WhenAll(tasks));
        int finished = tasks.TakeWhile(task => task.IsCompletedSuccessfully).Count();
        foreach (Task task in tasks.Skip(finished))
        {
            await Cancelled(task, source.Token);
        }
        Equal(sum.ToArray().Distinct(), finished);
    }

    public static void ExecuteAsyncNeedsNoThreadOfThePoolToRun(PlaitDevice device)
    {
        using DeviceBuffer<float> a = Upload(device, Counting(4)), b = new(4, device);
        using var stream = new CudaStream(device);
        using TensorPermutation plan = Transpose(2, stream);
        ThreadPool.GetMaxThreads(out int workers, out int ports);
        True(ThreadPool.SetMaxThreads(Environment.ProcessorCount, ports));
        using var release = new ManualResetEventSlim();
        Task[] blockers = [.. Enumerable.Range(0, Environment.ProcessorCount).Select(_ => Task.Run(() => release.Wait()))];
        try
        {
            _ = plan.ExecuteAsync(a, b);
            stream.Synchronize();
            Equal(b.ToArray(), 0, 2, 1, 3);
        }
        finally
        {
            release.Set();
            ThreadPool.SetMaxThreads(workers, ports);
            Task.WaitAll(blockers);
        }
    }

    public static async Task WorkOutlivesItsPlanAndItsInput(PlaitDevice device)
    {
        const int Side = 700;
        using var b = new DeviceBuffer<float>(Side * Side, device);
        using var stream = new CudaStream(device);
        Task task;
        using (DeviceBuffer<float> a = Upload(device, Counting(Side * Side)))
        using (TensorPermutation plan = Transpose(Side, stream))
        {
            task = plan.ExecuteAsync(a, b);
        }
        GC.Collect();
        await task;
        Equal(b.ToArray(), [.. Enumerable.Range(0, Side * Side).Select(i => (float)((i % Side * Side) + (i / Side)))]);
    }

    public static async Task DisposedObjectsSaySo(PlaitDevice device)
    {
        using DeviceBuffer<float> a = Upload(device, Counting(4)), b = new(4, device), gone = new(4, device);
        using var stream = new CudaStream(device);
        TensorPermutation plan = Transpose(2), borrowing = Transpose(2, stream);
        gone.Dispose();
        Throws<ObjectDisposedException>("DeviceBuffer", () => plan.ExecuteAsync(gone, b));
        Throws<ObjectDisposedException>("DeviceBuffer", () => gone.ToArray());
        Throws<ObjectDisposedException>("DeviceBuffer", () => _ = gone.PointerAsInt);

        _ = plan.ExecuteAsync(a, b);
        await plan.DisposeAsync();
        Equal(b.ToArray(), 0, 2, 1, 3);
        plan.Dispose();
        await plan.DisposeAsync();
        Throws<ObjectDisposedException>("TensorPermutation", () => plan.Execute(a.PointerAsInt, b.PointerAsInt));
        Throws<ObjectDisposedException>("TensorPermutation", () => plan.Execute<float>(Counting(4), new float[4]));
        Throws<ObjectDisposedException>("TensorPermutation", () => plan.ExecuteAsync(a, b));
        Throws<ObjectDisposedException>("TensorPermutation", () => plan.SynchronizeAsync());

        await stream.DisposeAsync();
        Throws<ObjectDisposedException>("CudaStream", () => borrowing.ExecuteAsync(a, b));
        await borrowing.DisposeAsync();
    }

    public static void ABorrowedStreamOutlivesItsBorrowers(PlaitDevice device)
    {
        using var stream = new CudaStream(device);
        True((stream.Handle != 0) == device.IsCuda);
        CudaStream.FromHandle(stream.Handle).Dispose();
        Transpose(2, stream).Dispose();
        using DeviceBuffer<float> a = Upload(device, 1f, 2), b = Upload(device, 7f, 8, 9);
        b.CopyFrom(a, stream);
        a.Clear(stream);
        stream.Synchronize();
        Equal([.. a.ToArray(), .. b.ToArray()], 0f, 0, 1, 2, 9);
    }

    public static void BuffersRefuseWhatDoesNotFit(PlaitDevice device)
    {
        using var buffer = new DeviceBuffer<double>(3, device);
        True(buffer.SizeInBytes == 24);
        Throws<ArgumentException>("source", () => buffer.CopyFrom(new double[4]));
        Throws<ArgumentException>("destination", () => buffer.CopyTo(new double[2]));
        Throws<ArgumentOutOfRangeException>("length", () => _ = new DeviceBuffer<float>(-1, device));
        Throws<OutOfMemoryException>("does not fit", () => _ = new DeviceBuffer<float>(long.MaxValue, device));
        Throws<ArgumentException>("cannot use a GPU", () => _ = new DeviceBuffer<float>(1, PlaitDevice.Cuda(99)));
    }
}
