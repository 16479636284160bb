#include "perf/report/saved_run.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/units.h"
#include "perf/frame_sizes.h"
#include "perf/packets/plan.h"
#include "perf/report/json_file.h"

namespace skua::perf {
namespace {

using Columns = std::vector<Column>;

Columns operator+(Columns first, const Columns& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Columns RoundTripsColumns() {
  Columns columns = {{"min_us", "", "/round_trip_us/min"},
                     {"mean_us", "Mean", "/round_trip_us/mean"}};
  for (const std::string name : {"p50", "p90", "p99", "p99.9", "p99.99", "p99.999", "max"}) {
    columns.push_back({name + "_us", name, "/round_trip_us/" + name});
  }
  return columns;
}

// Those of each table, after the step's name.
Columns ColumnsOf(const std::string& table) {
  static const Columns kLoad = {{"achieved_per_s", "Achieved"},
                                {"bits_per_s", "On the line"},
                                {"line_percent", "Of the line"}};
  static const Columns kCounts = {{"sent", "Sent"},        {"received", "Received"},
                                  {"lost", "Lost"},        {"loss_percent", "Loss"},
                                  {"lost_in_network", ""}, {"lost_in_tester", "Lost in tester"}};
  static const std::map<std::string, Columns> kColumns = {
      {"steps", Columns{{"sizes", ""}, {"rate_per_s", ""}, {"offered_per_s", "Offered"}} + kLoad +
                    Columns{{"bytes_per_s", "Bandwidth"}} + kCounts +
                    Columns{{"unsent", "Never sent"}, {"longest_gap_us", "Longest gap"}}},
      {"directions",
       Columns{{"direction", "Direction"}} + kCounts +
           Columns{
               {"duplicated", "Duplicated"}, {"reordered", "Reordered"}, {"corrupt", "Corrupt"}}},
      {"wire",
       {{"frames_sent", "Frames sent"},
        {"frames_resent", "Resent"},
        {"wire_bytes_sent", "Bytes sent"},
        {"frames_received", "Frames received"},
        {"wire_bytes_received", "Bytes received"}}},
      {"latency", Columns{{"answered", "Samples"}} + RoundTripsColumns() +
                      Columns{{"jitter_us", "Jitter"}, {"loss_percent", "Loss"}}},
      {"throughput", Columns{{"frame_bytes", ""}, {"theoretical_per_s", "Theoretical"}} + kLoad +
                         Columns{{"limit", "Limited by"}}},
      {"loss",
       Columns{
           {"load_percent", "Load"}, {"sent_per_s", "Sent at"}, {"line_percent", "Of the line"}} +
           kCounts},
      {"back_to_back",
       {{"frames", "Frames"},
        {"deviation", "Deviation"},
        {"rate_per_s", "Sent at"},
        {"limit", "Limited by"}}},
      {"percentiles", {{"percentile", ""}, {"round_trip_us", ""}}},
      {"timeline",
       {{"time_s", ""},
        {"sent_per_s", ""},
        {"arrived_per_s", ""},
        {"loss_percent", ""},
        {"mean_us", ""},
        {"max_us", ""}}}};
  return Columns{{"step", "Step"}} + kColumns.at(table);
}

// Fills the tables from the objects of one file. What is missing or of a wrong type throws.
class RunReader {
 public:
  explicit RunReader(SavedRun& run) : run_(run) {}

  void ReadStep(const Json& json) {
    const std::string sizes = SizesOf(json);
    const double rate = json.at("rate_per_s");
    Name(sizes + (rate > 0 ? " at " + FormatFigure("rate_per_s", rate) : ""));
    Row& row = Add("steps", json);
    row["sizes"] = sizes;
    row["achieved_per_s"] = json.at("achieved_per_s").get<double>();
    const double sent = json.at("sent");
    const double unsent = json.at("unsent");
    if (run_.command != "packets" && sent + unsent > 0) {
      row["loss_percent"] = 100 * (1 - json.at("answered").get<double>() / (sent + unsent));
    }
    for (const char* direction : {"forward", "return"}) {
      if (json.contains(direction)) Add("directions", json[direction])["direction"] = direction;
    }
    if (!json.contains("forward") && json.contains("duplicated")) {
      Add("directions", json)["direction"] = "there and back";
    }
    if (json.contains("frames_sent")) Add("wire", json);
    ReadLatency(json, NumberIn(row, "loss_percent"));
    if (!run_.is_search) {
      ReadMissed(json);
    } else if (json.at("missed").empty() && json.at("interrupted") != true) {
      // After a rate that passed, a search tries only higher ones.
      run_.best_steps[sizes] = run_.RowsOf("steps").size() - 1;
    }
    if (json.at("interrupted") == true) run_.failures.push_back(step_ + ": interrupted");
    // A path may damage frames, but the transport must not deliver a damaged message.
    const bool frames = run_.command == "packets";
    Tell(json, "corrupt", " arrived corrupt", frames ? run_.cautions : run_.failures);
    Tell(json, "lost_in_tester", " frames were lost in the tester's own queues", run_.cautions);
    if (!frames) Tell(json, "unsent", " were never sent", run_.cautions);
  }

  void ReadSize(const Json& json) {
    Name(SizesOf(json));
    if (json.contains("throughput")) {
      const Json& found = json["throughput"];
      Row& row = Add("throughput", found);
      row["frame_bytes"] = LineBitsOf(MixOf(json)) / 8 - kLineOverheadBytes;
      if (json.contains("theoretical_per_s")) {
        row["theoretical_per_s"] = json["theoretical_per_s"].get<double>();
      }
      if (const std::string remark = found.at("remark"); !remark.empty()) {
        const bool is_ours = found.at("limit") == "tester";
        run_.cautions.push_back(
            absl::StrCat(step_, is_ours ? ": the limit is the tester's own: " : ": ", remark));
      }
    }
    if (json.contains("latency")) {
      const Json& latency = json["latency"];
      const double sent = std::max(latency.at("sent").get<double>(), 1.0);
      ReadLatency(latency, 100 * latency.at("lost").get<double>() / sent);
      Tell(latency, "unsent", " frames were never sent while latency was timed", run_.cautions);
    }
    for (const Json& point : json.value("loss_curve", Json::array())) Add("loss", point);
    if (json.contains("back_to_back")) Add("back_to_back", json["back_to_back"]);
    ReadMissed(json);
  }

 private:
  static Mix MixOf(const Json& json) {
    Mix mix;
    for (const Json& size : json.at("sizes")) mix.push_back({size.at("bytes"), size.at("weight")});
    return mix;
  }

  std::string SizesOf(const Json& json) const {
    const bool frames = run_.command == "packets" || run_.command == "rfc2544";
    return frames ? DescribeFrames(MixOf(json)) : DescribeMix(MixOf(json));
  }

  void Name(const std::string& name) {
    constexpr size_t kLongestName = 200;  // Every row has a copy.
    const int uses = ++uses_[name];
    step_ = name.substr(0, kLongestName) + (uses > 1 ? absl::StrCat(" (", uses, ")") : "");
  }

  Row& Add(const std::string& name, const Json& json = Json::object()) {
    Table& table = run_.tables[name];
    if (table.columns.empty()) table = {name, ColumnsOf(name)};
    Row& row = table.rows.emplace_back();
    for (const Column& column : json.empty() ? Columns() : table.columns) {
      const Json::json_pointer source(column.source.empty() ? "/" + column.key : column.source);
      if (!json.contains(source)) continue;
      if (json[source].is_number()) row[column.key] = json[source].get<double>();
      if (json[source].is_string()) row[column.key] = json[source].get<std::string>();
    }
    row["step"] = step_;
    return row;
  }

  // Percentiles leave out what was lost, so that share stands beside them.
  void ReadLatency(const Json& json, std::optional<double> loss_percent) {
    if (json.at("answered") != 0) {
      Row& row = Add("latency", json);
      if (loss_percent) row["loss_percent"] = *loss_percent;
    }
    for (const Json& point : json.at("round_trip_curve")) {
      Add("percentiles")
          .insert({{"percentile", point.at(0).get<double>()},
                   {"round_trip_us", point.at(1).get<double>()}});
    }
    if (json.contains("timeline")) ReadTimeline(json["timeline"], json.value("duration_s", 0.0));
  }

  void ReadTimeline(const Json& json, double duration_s) {
    const double interval_s = json.at("interval_s");
    const size_t count = json.contains("sent") ? json["sent"].size() : 0;
    for (size_t index = 0; index < std::min(count, Timeline::kMostIntervals); ++index) {
      Row& row = Add("timeline");
      const auto put = [&](const char* key, const char* series, double scale) {
        const Json& value = json.at(series).at(index);
        if (!value.is_null() && std::isfinite(scale)) row[key] = value.get<double>() * scale;
      };
      const double start_s = static_cast<double>(index) * interval_s;
      row["time_s"] = start_s;
      // An interval in which the step ended would look like a fall in the rate.
      if (duration_s == 0 ? index + 2 < count : start_s + interval_s <= duration_s * (1 + 1e-9)) {
        put("sent_per_s", "sent", 1 / interval_s);
        put("arrived_per_s", "arrived", 1 / interval_s);
      }
      put("loss_percent", "lost", 100 / json["sent"].at(index).get<double>());
      put("mean_us", "mean_us", 1);
      put("max_us", "max_us", 1);
    }
  }

  void ReadMissed(const Json& json) {
    for (const Json& missed : json.at("missed")) {
      run_.failures.push_back(step_ + ": " + missed.get<std::string>());
    }
  }

  void Tell(const Json& json, const char* key, const char* words, std::vector<std::string>& list) {
    if (const double count = json.value(key, 0.0); count != 0) {
      list.push_back(absl::StrCat(step_, ": ", FormatFigure(key, count), words));
    }
  }

  SavedRun& run_;
  std::string step_;
  std::map<std::string, int> uses_;
};

std::string SettingText(const Json& value) {
  // A value that is no list is iterated as a list of one.
  return absl::StrJoin(value, ", ", [](std::string* text, const Json& item) {
    *text += item.is_string()         ? item.get<std::string>()
             : item.is_number_float() ? absl::StrFormat("%.12g", item.get<double>())
                                      : item.dump();
  });
}

// Every row of the CSV has a copy. The cut falls between two characters of UTF-8.
void ShortenLabel(std::string& label) {
  size_t length = std::min<size_t>(label.size(), 1000);
  while (length > 0 && (static_cast<uint8_t>(label[length]) & 0xc0U) == 0x80U) --length;
  label.resize(length);
}

SavedRun RunFromJson(const Json& json, const std::string& path) {
  const Json& configuration = json.at("configuration");
  SavedRun run = {.label = json.at("label"),
                  .command = configuration.at("command"),
                  .is_search = configuration.value("search", false),
                  .headline = json.value("headline_step", size_t{0})};
  if (run.label.empty()) run.label = path.substr(path.rfind('/') + 1);
  ShortenLabel(run.label);
  run.kind = run.command + (run.is_search ? " --search" : "");
  for (const char* name : {"op", "direction"}) {
    if (configuration.contains(name)) {
      absl::StrAppend(&run.kind, " --", name, " ", SettingText(configuration[name]));
    }
  }
  // Its rate is of what left, and the others' of what arrived.
  if (configuration.value("reflector", "") == "none") run.kind += " --reflector none";
  for (const char* name : {"host", "ended", "skua_version"}) {
    run.settings.emplace_back(name, SettingText(json.at(name)));
  }
  for (const auto& [name, value] : configuration.items()) {
    if (std::string text = SettingText(value); !text.empty()) run.settings.emplace_back(name, text);
    run.has_thresholds = run.has_thresholds || name.starts_with("max_") || name.starts_with("min_");
  }
  // The configuration's flows are source ports, which the destination ports multiply.
  if (json.contains("flows")) run.settings.emplace_back("total_flows", SettingText(json["flows"]));
  if (const std::string error = json.at("error"); !error.empty()) run.failures.push_back(error);

  RunReader reader(run);
  if (run.command == "rfc2544") {
    for (const Json& size : json.at("results")) reader.ReadSize(size);
    run.departures = json.at("departures");
    if (json.at("interrupted") == true) run.failures.emplace_back("interrupted");
  } else {
    for (const Json& step : json.at("steps")) reader.ReadStep(step);
  }
  if (json.at("thresholds_met") != true && run.failures.empty()) {
    run.failures.emplace_back("no step held the thresholds");
  }
  return run;
}

// Of the fields that the reader insists on. "[]" stands for any entry of a list.
const char* TypeOfField(const std::string& name) {
  static const std::map<std::string, std::set<std::string>> kFields = {
      {"string", {"label", "error", "command", "reflector", "remark", "missed[]", "departures[]"}},
      {"boolean", {"search"}},
      {"object",
       {"configuration", "steps[]", "results[]", "sizes[]", "throughput", "latency", "timeline"}},
      {"array",
       {"steps", "results", "sizes", "missed", "departures", "round_trip_curve",
        "round_trip_curve[]"}},
      {"number",
       {"headline_step",
        "rate_per_s",
        "achieved_per_s",
        "theoretical_per_s",
        "duration_s",
        "interval_s",
        "bytes",
        "weight",
        "sent",
        "unsent",
        "answered",
        "lost",
        "corrupt",
        "lost_in_tester",
        "round_trip_curve[][]",
        "sent[]",
        "arrived[]",
        "lost[]",
        "mean_us[]",
        "max_us[]"}}};
  for (const auto& [type, names] : kFields) {
    if (names.contains(name)) return type.c_str();
  }
  return nullptr;
}

// The library's exception does not say where it was. Empty if no field has a wrong type.
std::string FindWrongType(const Json& json, const std::string& path, const std::string& name) {
  const bool in_timeline = path.find(".timeline.") != std::string::npos;
  const bool is_series = in_timeline && json.is_array() && TypeOfField(name + "[]") != nullptr;
  const bool is_unknown = json.is_null() && (in_timeline || name == "lost");
  const char* type = is_series || is_unknown ? nullptr : TypeOfField(name);
  if (type != nullptr && std::string_view(type) != json.type_name()) {
    return absl::StrCat(path, " is of type ", json.type_name(), ", and must be ", type);
  }
  if (!json.is_structured()) return "";
  for (const auto& item : json.items()) {
    const std::string& key = item.key();
    std::string fault =
        json.is_array()
            ? FindWrongType(item.value(), absl::StrCat(path, "[", key, "]"), name + "[]")
            : FindWrongType(item.value(), absl::StrCat(path, ".", key.substr(0, 40)),
                            key.substr(0, 40));
    if (!fault.empty()) return fault;
  }
  return "";
}

}  // namespace

const std::vector<Row>& SavedRun::RowsOf(const std::string& table) const {
  static const std::vector<Row> kNoRows;
  const auto found = tables.find(table);
  return found == tables.end() ? kNoRows : found->second.rows;
}

absl::StatusOr<SavedRun> ReadResult(const std::string& path) {
  const absl::StatusOr<Json> read = ReadJsonFile(path);
  if (!read.ok()) return read.status();
  const Json& json = *read;
  if (json.contains("format") && json["format"] == kTotalsFormat) {
    return absl::InvalidArgumentError(path + " holds a server's totals; give a generator's file");
  }
  if (!json.contains("format") || json["format"] != kFormat) {
    return absl::InvalidArgumentError(path + " is not a result that skua-perf --json wrote");
  }
  try {
    if (json.at("version") == kFormatVersion) return RunFromJson(json, path);
    return absl::InvalidArgumentError(path + " has format version " + json["version"].dump() +
                                      ", and this skua-perf reads " +
                                      std::to_string(kFormatVersion));
  } catch (const Json::exception& fault) {
    std::string why = FindWrongType(json, "", "");
    // For a missing field, the library's words do name it, after a code in brackets.
    const std::string words = fault.what();
    if (why.empty()) why = words.substr(words.find(' ') + 1);
    return absl::InvalidArgumentError(path + " is damaged: " + why);
  }
}

}  // namespace skua::perf
