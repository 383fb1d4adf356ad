// Runs the link model for `./dev lab scale`. Each line of input is a Scenario's fields in order,
// and each line of output the Outcome's.
#include <iostream>

#include "tools/scale/link_model.h"

int main() {
  weft::scale::Scenario in;
  while (std::cin >> in.ranks >> in.reducers >> in.link_mbps >> in.latency >> in.gap >>
         in.call_bytes >> in.calls >> in.depth) {
    const weft::scale::Outcome out = weft::scale::Simulate(in);
    std::cout << out.seconds << " " << out.reducers << " " << out.staging_bytes << "\n";
  }
  return std::cin.eof() ? 0 : 2;
}
