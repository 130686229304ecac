#pragma once

// Living beside the interpreter's lock, its signals and its end.

namespace plait::python {

/// Makes every wait in the engine release the interpreter's lock, and answer to Ctrl-C.
void InstallWaitHooks();

}  // namespace plait::python
