// Quantities as people type and read them. An error quotes the text and shows what is accepted.

#ifndef SKUA_APPS_COMMON_UNITS_H_
#define SKUA_APPS_COMMON_UNITS_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace skua::apps {

// Bytes: 64, 4k, 4KiB, 1.5M. Prefixes are powers of 1024; "kB" and the like are ambiguous.
absl::StatusOr<uint64_t> ParseSize(std::string_view text);

// Events per second: 500, 20k, 1.5M, 20k/s, 2Mpps. Prefixes are powers of 1000.
absl::StatusOr<double> ParseRate(std::string_view text);

// Bits per second: 10G, 2.5Gbps, 100Mbit/s. Prefixes are powers of 1000; bytes are refused.
absl::StatusOr<double> ParseBitRate(std::string_view text);

// From 0 to 1: 0.1%, 10ppm. Only zero may go without a unit.
absl::StatusOr<double> ParseShare(std::string_view text);

// A whole number: 8, 10k. Prefixes are powers of 1000.
absl::StatusOr<uint64_t> ParseCount(std::string_view text);

// 10us, 1.5ms, 2s, 5min. Only zero may go without a unit.
absl::StatusOr<std::chrono::nanoseconds> ParseDuration(std::string_view text);

std::string FormatSize(uint64_t bytes);                // "64 B", "1.5 MiB"
std::string FormatCount(double count);                 // "500", "1.25 M"
std::string FormatRate(double per_second);             // "1.25 M/s"
std::string FormatBitRate(double bits_per_second);     // "9.31 Gbit/s"
std::string FormatShare(double share);                 // "0.125%"
std::string FormatBandwidth(double bytes_per_second);  // "9.31 GB/s"
std::string FormatDuration(double nanoseconds);        // "850 ns", "1.25 us"

}  // namespace skua::apps

#endif  // SKUA_APPS_COMMON_UNITS_H_
