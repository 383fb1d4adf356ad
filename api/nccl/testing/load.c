/* Loads each library named on the command line, in order, into a process that has no C++ runtime
 * of its own. Fails if one does not load, or if loading installs a signal handler. */
#define _POSIX_C_SOURCE 200809L

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    if (dlopen(argv[i], RTLD_NOW | RTLD_LOCAL) == NULL) {
      puts(dlerror());
      return 1;
    }
  }
  for (int number = 1; number < 32; ++number) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
        action.sa_handler != SIG_IGN) {
      printf("signal %d has a handler\n", number);
      return 1;
    }
  }
  return 0;
}
