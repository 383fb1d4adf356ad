// libfabric's tcp provider copies a few bytes of error data when a connection fails, and does not
// free them if the endpoint closes first. They are out of Weft's reach.
// NOLINTNEXTLINE(readability-identifier-naming): LeakSanitizer's name.
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:xnet_ep_disable";
}
