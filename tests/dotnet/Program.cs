// Runs each public method of the classes named *Tests, and one that takes a device on each device.
// A test framework would need a package feed.
using System.Reflection;
using Plait;

bool requiresCuda = Environment.GetEnvironmentVariable("PLAIT_REQUIRE")?.Split(',').Contains("cuda") ?? false;
int passed = 0, skipped = 0, failed = 0;
IEnumerable<MethodInfo> tests = Assembly.GetExecutingAssembly().GetTypes()
    .Where(type => type.Name.EndsWith("Tests", StringComparison.Ordinal))
    .SelectMany(type => type.GetMethods(BindingFlags.Public | BindingFlags.Static));
foreach (MethodInfo test in tests)
{
    object[][] cases = test.GetParameters().Length == 0 ? [[]] : [[PlaitDevice.Cpu], [PlaitDevice.Cuda()]];
    foreach (object[] arguments in cases)
    {
        if (arguments is [PlaitDevice { IsCuda: true }] && PlaitDevice.CudaCount == 0 && !requiresCuda)
        {
            ++skipped;
            continue;
        }
        try
        {
            await (test.Invoke(null, arguments) as Task ?? Task.CompletedTask).WaitAsync(TimeSpan.FromMinutes(2));
            ++passed;
        }
        catch (Exception error)
        {
            Console.WriteLine($"FAILED {test.Name}({string.Join("", arguments)}): {error}");
            ++failed;
        }
    }
}
Console.WriteLine($"C# tests: {passed} passed, {failed} failed, {skipped} skipped for want of a GPU");
return failed == 0 && passed > 0 ? 0 : 1;
