# Makes the plain comment that opens a header into Doxygen's description of that file.
1,/^#pragma once/s|^//|///|
1i /// @file
