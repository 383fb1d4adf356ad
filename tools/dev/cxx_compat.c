/* The one function that conda-forge's gRPC needs from a libstdc++ newer than GCC 12's.
 *
 * A C++ program has loaded its system's libstdc++ before libweft, and a process can hold only one.
 * So package.sh points gRPC at this library, which adds the function to whichever one that is. */
#include <stddef.h>

void* BeginCatch(void* exception) __asm__("__cxa_begin_catch");
void Terminate(void) __asm__("_ZSt9terminatev");
void CallTerminate(void* exception) __asm__("__cxa_call_terminate");

/* Called when an exception reaches a noexcept function. */
void CallTerminate(void* exception) {
  if (exception != NULL) BeginCatch(exception);
  Terminate();
}
