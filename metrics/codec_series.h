#ifndef WEFT_METRICS_CODEC_SERIES_H_
#define WEFT_METRICS_CODEC_SERIES_H_

#include "metrics/codec_bytes.h"
#include "metrics/report.h"

namespace weft::metrics {

// Adds the counters of what was sent encoded and raw. Each gets `labels` besides its own.
void CollectCodecs(const CodecBytes& bytes, const Labels& labels, Report& report);

}  // namespace weft::metrics

#endif  // WEFT_METRICS_CODEC_SERIES_H_
