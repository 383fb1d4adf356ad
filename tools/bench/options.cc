#include "tools/bench/options.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/release.h"

namespace weft::bench {
namespace {

constexpr int kUsageError = 2;
constexpr uint64_t kDefaultBytes = uint64_t{32} << 20;
constexpr uint64_t kMaxBytes = uint64_t{1} << 40;
constexpr size_t kMaxSizes = 100'000;
constexpr int kMaxRepeats = 1'000'000'000;
constexpr double kMaxSeconds = 86'400;

uint64_t ParseBytes(const std::string& flag, const std::string& text) {
  static const auto* const kShifts = new std::map<std::string, int>{
      {"", 0}, {"B", 0}, {"K", 10}, {"KIB", 10}, {"M", 20}, {"MIB", 20}, {"G", 30}, {"GIB", 30}};
  double number = 0;
  const auto [unit, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto shift = kShifts->find(absl::AsciiStrToUpper(unit));
  if (error == std::errc() && shift != kShifts->end()) {
    const double bytes = number * static_cast<double>(uint64_t{1} << shift->second);
    if (bytes >= 0 && bytes <= static_cast<double>(kMaxBytes)) return static_cast<uint64_t>(bytes);
  }
  throw CLI::ValidationError(
      flag, absl::StrCat("'", text, "' is not a size from 0 to 1024G, such as 8, 64K or 16M"));
}

// Unlike CLI::Range, refuses NaN.
void CheckSeconds(const std::string& flag, double seconds) {
  if (seconds >= 0 && seconds <= kMaxSeconds) return;
  throw CLI::ValidationError(flag, absl::StrCat("give 0 to ", kMaxSeconds, " seconds"));
}

template <typename Enum>
std::map<std::string, std::vector<Enum>> Choices(int count) {
  std::map<std::string, std::vector<Enum>> choices;
  for (int i = 0; i < count; ++i) {
    const auto value = static_cast<Enum>(i);
    choices[std::string(Name(value))] = {value};
    choices["all"].push_back(value);
  }
  return choices;
}

std::map<std::string, std::vector<DataType>> TypeChoices() {
  auto choices = Choices<DataType>(kDataTypes);
  // As nccl-tests spells them.
  choices["half"] = {DataType::kFloat16};
  choices["float"] = {DataType::kFloat32};
  choices["double"] = {DataType::kFloat64};
  choices["f8e4m3"] = {DataType::kFloat8E4M3};
  choices["f8e5m2"] = {DataType::kFloat8E5M2};
  return choices;
}

// The flags that say which sizes to run.
struct SizeFlags {
  std::optional<std::string> first;
  std::optional<std::string> last;
  std::optional<std::string> step;
  int factor = 2;
  std::vector<std::string> list;

  void AddTo(CLI::App& app) {
    auto* b = app.add_option("-b,--minbytes", first, "First size, such as 8 or 64K [32M]");
    auto* e = app.add_option("-e,--maxbytes", last, "Last size [32M]");
    auto* f = app.add_option("-f,--stepfactor", factor, "Factor between sizes")
                  ->check(CLI::Range(2, 1 << 30));
    auto* i = app.add_option("-i,--stepbytes", step, "Bytes between sizes")->excludes(f);
    app.add_option("--sizes", list, "A list of sizes, such as 8,1K,16M")
        ->delimiter(',')
        ->default_str("")
        ->excludes(b, e, f, i);
  }

  std::vector<uint64_t> Expand() const {
    std::vector<uint64_t> sizes;
    for (const std::string& text : list) sizes.push_back(ParseBytes("--sizes", text));
    if (!sizes.empty()) return sizes;

    uint64_t begin = first ? ParseBytes("--minbytes", *first) : kDefaultBytes;
    const uint64_t end = last ? ParseBytes("--maxbytes", *last) : std::max(begin, kDefaultBytes);
    if (!first) begin = std::min(begin, end);
    if (begin > end) throw CLI::ValidationError("--minbytes must not exceed --maxbytes");
    const uint64_t stride = step ? ParseBytes("--stepbytes", *step) : 0;
    if (step && (stride == 0 || (end - begin) / stride >= kMaxSizes)) {
      throw CLI::ValidationError("--stepbytes",
                                 absl::StrCat("too small: at most ", kMaxSizes, " sizes fit"));
    }
    for (uint64_t size = begin; size <= end;) {
      sizes.push_back(size);
      if (!step && size > end / factor) break;
      size = step ? size + stride : std::max<uint64_t>(size * factor, 1);
    }
    return sizes;
  }
};

void AddTimingFlags(CLI::App& app, Options& options) {
  app.add_option("-w,--warmup_iters", options.warmups, "Untimed iterations")
      ->check(CLI::Range(0, kMaxRepeats));
  auto* n = app.add_option("-n,--iters", options.iterations, "Iterations in each batch")
                ->check(CLI::Range(1, kMaxRepeats));
  app.add_option("--batch-seconds", options.batch_seconds,
                 "Choose the iterations so that a batch takes about this long")
      ->excludes(n);
  app.add_option("--batches", options.batches, "Timed batches; the median is reported")
      ->check(CLI::Range(1, kMaxRepeats));
  app.add_option("--hold", options.hold_seconds,
                 "Stay connected and idle for this many seconds after the report");
  app.add_option("--turns", options.turns,
                 "Wait before each batch for a referee on this socket, as `./dev bench` has");
}

// Narrows `all` to what suits the data, and refuses what cannot be done with it.
void FitToData(Options& options, bool placement_given) {
  const Data data = options.data;
  if (data == Data::kPattern) return;
  const std::string flag = absl::StrCat("--data ", Name(data));
  std::erase_if(options.types, [data](DataType type) { return !Suits(data, type); });
  if (options.types.empty()) {
    throw CLI::ValidationError(flag,
                               data == Data::kRandom ? "give an integer type, such as -d int32"
                               : data == Data::kBell ? "give a float type, such as -d bfloat16"
                                                     : "its type is float32: leave out -d");
  }
  if (!TraitsOf(options.collective).reduces) return;
  std::erase_if(options.ops, [data](ReduceOp op) { return !Suits(data, op); });
  if (options.ops.empty()) {
    throw CLI::ValidationError(flag, "its products underflow: give another --op");
  }
  if (options.in_place && placement_given) {
    throw CLI::ValidationError(
        flag, "in place, each result would replace that data: give --placement out-of-place");
  }
  options.in_place = false;
}

}  // namespace

std::variant<Options, int> ParseOptions(std::span<const char* const> arguments, std::ostream& out,
                                        std::ostream& errors) {
  const auto types = TypeChoices();
  const auto ops = Choices<ReduceOp>(kReduceOps);
  auto collectives = Choices<Collective>(kCollectives);
  collectives.erase("all");
  auto kinds_of_data = Choices<Data>(kDataKinds);
  kinds_of_data.erase("all");

  Options options;
  SizeFlags sizes;
  std::string type = "float32";
  std::string op = "sum";
  std::string data = "pattern";
  std::string collective = "allreduce";
  std::string buffers = "weft_alloc";
  std::string memory = "host";
  std::string placement = "both";

  CLI::App app(
      "One rank of a checked benchmark. Start it on every rank, for example with\n"
      "`weftctl run -n 4 -- weft-bench -b 8 -e 16M`. Rank 0 prints the report.",
      "weft-bench");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", absl::StrCat("weft-bench ", kVersion));
  sizes.AddTo(app);
  AddTimingFlags(app, options);
  app.add_option("-d,--datatype", type, "Element type")->check(CLI::IsMember(types));
  app.add_option("-o,--op", op, "Reduction")->check(CLI::IsMember(ops));
  app.add_option("--data", data,
                 "What to send: small integers; bell-shaped floats, like gradients; such bfloat16 "
                 "widened to float32; or random integers, int32 unless -d says otherwise")
      ->check(CLI::IsMember(kinds_of_data));
  app.add_option("-r,--root", options.root, "Root of a broadcast, reduce, gather or scatter")
      ->check(CLI::Range(0, kMaxRepeats));
  app.add_option("-c,--check", options.check, "Check the results: 1 or 0");
  app.add_option("--collective", collective, "What to run")->check(CLI::IsMember(collectives));
  app.add_option("--buffers", buffers, "Where the buffers come from")
      ->check(CLI::IsMember({"weft_alloc", "malloc"}));
  app.add_option("--memory", memory, "Where the buffers are")
      ->check(CLI::IsMember({"host", "cuda"}));
  app.add_option("--placement", placement, "Whether the output replaces the input")
      ->check(CLI::IsMember({"both", "out-of-place", "in-place"}));
  app.add_flag("--json", options.json, "Print one JSON object instead of the table");

  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
    options.sizes = sizes.Expand();
    CheckSeconds("--batch-seconds", options.batch_seconds);
    CheckSeconds("--hold", options.hold_seconds);
    options.collective = collectives.at(collective).front();
    options.data = kinds_of_data.at(data).front();
    if (options.data == Data::kRandom && app.count("--datatype") == 0) type = "int32";
    options.types = types.at(type);
    options.ops = ops.at(op);
    options.out_of_place = placement != "in-place";
    options.in_place = placement != "out-of-place";
    if (!TraitsOf(options.collective).in_place) {
      if (!options.out_of_place) {
        throw CLI::ValidationError("--placement", collective + " never runs in place");
      }
      options.in_place = false;
    }
    FitToData(options, app.count("--placement") != 0);
  } catch (const CLI::Success& help) {
    return app.exit(help, out, errors);
  } catch (const CLI::Error& error) {
    errors << "weft-bench: " << base::Printable(error.what()) << " (see --help)\n";
    return kUsageError;
  }
  options.weft_alloc = buffers == "weft_alloc";
  options.cuda = memory == "cuda";
  return options;
}

}  // namespace weft::bench
