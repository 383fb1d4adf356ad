#include "metrics/codec_series.h"

namespace weft::metrics {

void CollectCodecs(const CodecBytes& bytes, const Labels& labels, Report& report) {
  const auto count = [&](const char* name, const char* help, size_t index, const char* label,
                         const char* value) {
    Labels all = labels;
    all.emplace_back(label, value);
    report.Counter(name, help, static_cast<double>(bytes.counts[index]), all);
  };
  for (size_t codec = 0; codec < kCodecNames.size(); ++codec) {
    count("weft_codec_input_bytes_total", "Data that was sent encoded, at its own size.",
          CodecBytes::Input(codec), "codec", kCodecNames[codec]);
    count("weft_codec_output_bytes_total", "What that data was encoded to.",
          CodecBytes::Output(codec), "codec", kCodecNames[codec]);
  }
  for (size_t reason = 0; reason < kRawReasonNames.size(); ++reason) {
    count("weft_raw_bytes_total", "Data that was sent as it was.", CodecBytes::Raw(reason),
          "reason", kRawReasonNames[reason]);
  }
}

}  // namespace weft::metrics
