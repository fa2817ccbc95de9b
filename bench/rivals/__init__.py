"""Other libraries' ways to do Plait's work.

A function here imports its library, does the set-up that is not timed, and returns the call to
time. The harness reports a library that is missing or that fails, and goes on.
"""
