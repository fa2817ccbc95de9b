using System.Numerics;
using Plait;

/// <summary>The tests' assertions and inputs.</summary>
internal static class Expect
{
    public static void True(bool holds, [System.Runtime.CompilerServices.CallerArgumentExpression(nameof(holds))] string text = "")
    {
        if (!holds)
        {
            throw new InvalidOperationException($"Expected {text}");
        }
    }

    public static void Equal<T>(IEnumerable<T> actual, params T[] expected)
    {
        if (!actual.SequenceEqual(expected))
        {
            throw new InvalidOperationException(
                $"Expected {string.Join(' ', expected.Take(20))}, got {string.Join(' ', actual.Take(20))}");
        }
    }

    /// <summary>Expects an exception from the call itself, and not from a task that it returns.</summary>
    public static void Throws<T>(string words, Action call) where T : Exception
    {
        try
        {
            call();
        }
        catch (T error) when (error.Message.Contains(words, StringComparison.Ordinal))
        {
            return;
        }
        throw new InvalidOperationException($"Expected {typeof(T).Name}: {words}");
    }

    public static async Task Cancelled(Task task, CancellationToken token)
    {
        try
        {
            await task;
        }
        catch (OperationCanceledException error)
        {
            True(task.IsCanceled && error.CancellationToken == token);
            return;
        }
        throw new InvalidOperationException("Expected a cancelled task");
    }

    public static float[] Counting(int count) => [.. Enumerable.Range(0, count).Select(i => (float)i)];

    public static DeviceBuffer<T> Upload<T>(PlaitDevice device, params T[] values) where T : unmanaged, INumberBase<T>
    {
        var buffer = new DeviceBuffer<T>(values.Length, device);
        buffer.CopyFrom(values);
        return buffer;
    }
}
