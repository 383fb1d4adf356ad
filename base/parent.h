#ifndef WEFT_BASE_PARENT_H_
#define WEFT_BASE_PARENT_H_

#include <sys/types.h>

namespace weft::base {

// A process's parent, from /proc. 0 if it has none in this namespace, or that cannot be read.
pid_t ParentOf(pid_t pid);

}  // namespace weft::base

#endif  // WEFT_BASE_PARENT_H_
