// Usage: join_benchmark COORDINATOR RANKS. A thread for each rank joins, over a connection of its
// own and with a contact of a real size. Prints the seconds until all have everyone's contact.
#include <future>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "control/client/rendezvous.h"

int main(int argc, char** argv) {
  int size = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[2], &size)) {
    std::cerr << "usage: join_benchmark COORDINATOR RANKS\n";
    return 2;
  }
  const auto join = [&](int rank) {
    return weft::control::Rendezvous(
               {.coordinator = argv[1],
                .job = "joins",
                .rank = rank,
                .size = size,
                .contact = {std::string(weft::transport::kMaxHandleBytes, 'h'),
                            std::string(64, 'k')}})
        .status();
  };
  const weft::Nanos start = weft::base::Now();
  std::vector<std::future<absl::Status>> joins;
  joins.reserve(size);
  for (int rank = 0; rank < size; ++rank)
    joins.push_back(std::async(std::launch::async, join, rank));
  absl::Status status;
  for (auto& joined : joins) status.Update(joined.get());
  if (!status.ok()) {
    std::cerr << status << "\n";
    return 1;
  }
  std::cout << static_cast<double>(weft::base::Now() - start) / weft::kSecond << "\n";
  return 0;
}
