#include "info/statistics_text.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "common/keys.h"
#include "common/units.h"

namespace skua::info {
namespace {

using absl::StrAppend;
using absl::StrCat;

std::string RateOf(const Reading& reading, const std::vector<Reading>* earlier, double seconds) {
  if (earlier == nullptr || !reading.cumulative || seconds <= 0) return "";
  const auto before = std::ranges::find(*earlier, reading.name, &Reading::name);
  if (before == earlier->end() || before->value > reading.value) return "";
  return apps::FormatCount(static_cast<double>(reading.value - before->value) / seconds) + "/s";
}

std::string ReadingTable(const std::vector<Reading>& readings, const std::vector<Reading>* earlier,
                         double seconds) {
  Table table;
  for (const Reading& reading : readings) {
    if (reading.value == 0) continue;
    table.push_back({std::string(reading.name), StrCat(reading.value),
                     RateOf(reading, earlier, seconds), std::string(reading.meaning)});
  }
  return table.empty() ? "  Every counter is zero.\n" : Render(table);
}

// Those that `worker` had of the same object, or null.
const std::vector<Reading>* ReadingsOf(const ObjectReport& object, const WorkerReport* worker) {
  if (worker == nullptr) return nullptr;
  const auto found = std::ranges::find_if(worker->objects, [&](const ObjectReport& each) {
    return each.kind == object.kind && each.name == object.name;
  });
  return found != worker->objects.end() ? &found->readings : nullptr;
}

void AddReadings(Json& entry, const std::vector<Reading>& readings) {
  entry["counters"] = Json::object();
  entry["gauges"] = Json::object();
  for (const Reading& reading : readings) {
    entry[reading.cumulative ? "counters" : "gauges"][std::string(reading.name)] = reading.value;
  }
}

bool HasMoved(const PeerReport& peer) { return !peer.moved_to.empty(); }

constexpr std::string_view kTime = "_ns";

std::string HeadingOf(const Reading& reading) {
  const std::string_view name = reading.name;
  return std::string(name.ends_with(kTime) ? name.substr(0, name.size() - kTime.size()) : name);
}

std::string CellOf(const Reading& reading) {
  return reading.name.ends_with(kTime) ? apps::FormatDuration(static_cast<double>(reading.value))
                                       : StrCat(reading.value);
}

std::string NumberOf(const PathReport& path) { return path.path ? StrCat(*path.path) : "all"; }

std::string PathTable(const std::vector<PathReport>& paths) {
  Table table = {{"rail", "path", "local", "remote"}};
  for (const Reading& reading : paths.front().readings) table[0].push_back(HeadingOf(reading));
  for (const PathReport& path : paths) {
    table.push_back(
        {StrCat(path.rail), NumberOf(path), path.local.ToString(), path.remote.ToString()});
    for (const Reading& reading : path.readings) table.back().push_back(CellOf(reading));
  }
  return Render(table);
}

// Each rail holds its paths.
Json RailsToJson(const std::vector<PathReport>& paths) {
  Json rails = Json::array();
  for (const PathReport& path : paths) {
    Json row = path.path ? Json{{"path", *path.path}}
                         : Json{{"rail", path.rail},
                                {"local", path.local.ToString()},
                                {"remote", path.remote.ToString()}};
    for (const Reading& reading : path.readings) row[std::string(reading.name)] = reading.value;
    if (!path.path) {
      row["paths"] = Json::array();
      rails.push_back(std::move(row));
    } else if (!rails.empty()) {
      rails.back()["paths"].push_back(std::move(row));
    }
  }
  return rails;
}

std::string PeerTable(const std::vector<PeerReport>& peers) {
  Table table = {{"local", "peer"}};
  for (const PeerReport& peer : peers) {
    table.push_back({peer.local.ToString(), peer.remote.ToString()});
  }
  if (std::ranges::any_of(peers, HasMoved)) {
    table[0].emplace_back("moved_to");
    for (size_t row = 1; const PeerReport& peer : peers) {
      table[row++].push_back(HasMoved(peer) ? peer.moved_to.ToString() : "-");
    }
  }
  if (std::ranges::any_of(peers, &PeerReport::key)) {
    table[0].emplace_back("key_id");
    for (size_t row = 1; const PeerReport& peer : peers) {
      table[row++].push_back(peer.key != 0 ? apps::FormatKeyId(peer.key) : "-");
    }
  }
  for (size_t column = 0; column < peers.front().readings.size(); ++column) {
    const auto value = [column](const PeerReport& peer) { return peer.readings[column].value; };
    if (std::ranges::none_of(peers, value)) continue;
    table[0].push_back(HeadingOf(peers.front().readings[column]));
    for (size_t row = 1; const PeerReport& peer : peers) {
      table[row++].push_back(CellOf(peer.readings[column]));
    }
  }
  return Render(table);
}

std::string AsTable(const Snapshot& snapshot, const Snapshot* earlier) {
  std::string text;
  for (const WorkerReport& worker : snapshot.workers) {
    StrAppend(&text,
              Printable(StrCat(snapshot.program, " (", snapshot.process, "), worker ", worker.id,
                               " on ", worker.device)),
              worker.answered ? "\n" : ": not being polled, so counters only\n");
    const WorkerReport* before = nullptr;
    double seconds = 0;
    if (earlier != nullptr) {
      const auto found = std::ranges::find(earlier->workers, worker.id, &WorkerReport::id);
      if (found != earlier->workers.end()) before = &*found;
      seconds = snapshot.unix_seconds - earlier->unix_seconds;
    }
    text += ReadingTable(worker.readings, before != nullptr ? &before->readings : nullptr, seconds);
    for (const ObjectReport& object : worker.objects) {
      StrAppend(&text, "\n", Printable(StrCat(object.kind, " '", object.name, "'")), "\n",
                ReadingTable(object.readings, ReadingsOf(object, before), seconds));
    }
    if (!worker.peers.empty()) StrAppend(&text, "\n", PeerTable(worker.peers));
    for (const PeerReport& peer : worker.peers) {
      if (peer.paths.empty()) continue;
      StrAppend(&text, "\nrails and paths to ", peer.remote.ToString(), "\n",
                PathTable(peer.paths));
    }
    text += '\n';
  }
  return text;
}

std::string AsJson(const Snapshot& snapshot) {
  Json workers = Json::array();
  for (const WorkerReport& worker : snapshot.workers) {
    Json entry = {{"id", worker.id}, {"device", worker.device}, {"answered", worker.answered}};
    AddReadings(entry, worker.readings);
    entry["peers"] = Json::array();
    for (const ObjectReport& object : worker.objects) {
      Json row = {{"kind", object.kind}, {"name", object.name}};
      AddReadings(row, object.readings);
      entry["objects"].push_back(std::move(row));
    }
    for (const PeerReport& peer : worker.peers) {
      Json row = {{"local", peer.local.ToString()}, {"remote", peer.remote.ToString()}};
      if (HasMoved(peer)) row["moved_to"] = peer.moved_to.ToString();
      if (peer.key != 0) row["key_id"] = apps::FormatKeyId(peer.key);
      for (const Reading& reading : peer.readings) row[std::string(reading.name)] = reading.value;
      if (!peer.paths.empty()) row["rails"] = RailsToJson(peer.paths);
      entry["peers"].push_back(std::move(row));
    }
    workers.push_back(std::move(entry));
  }
  return Render(Json{{"version", 1},
                     {"pid", snapshot.process},
                     {"program", snapshot.program},
                     {"unix_seconds", snapshot.unix_seconds},
                     {"workers", std::move(workers)}});
}

// The format wants all samples of a metric together, under one heading.
class Exposition {
 public:
  void Add(const std::string& prefix, const Reading& reading, const std::string& labels) {
    const std::string name =
        StrCat(prefix, std::string(reading.name), reading.cumulative ? "_total" : "");
    std::string& family = families_[name];
    if (family.empty()) {
      StrAppend(&family, "# HELP ", name, " ", std::string(reading.meaning), "\n# TYPE ", name,
                reading.cumulative ? " counter\n" : " gauge\n");
    }
    StrAppend(&family, name, "{", labels, "} ", reading.value, "\n");
  }

  std::string Text() const {
    std::string text;
    for (const auto& [name, family] : families_) text += family;
    return text;
  }

 private:
  std::map<std::string, std::string> families_;
};

std::string AsPrometheus(const Snapshot& snapshot) {
  Exposition exposition;
  for (const WorkerReport& worker : snapshot.workers) {
    const std::string labels =
        StrCat("pid=\"", snapshot.process, "\",program=", LabelValue(snapshot.program),
               ",worker=\"", worker.id, "\",device=", LabelValue(worker.device));
    exposition.Add("skua_", {"answered", "1 if the worker is being polled", worker.answered},
                   labels);
    for (const Reading& reading : worker.readings) exposition.Add("skua_", reading, labels);
    for (const ObjectReport& object : worker.objects) {
      for (const Reading& reading : object.readings) {
        exposition.Add(StrCat("skua_", object.kind, "_"), reading,
                       StrCat(labels, ",name=", LabelValue(object.name)));
      }
    }
    for (const PeerReport& peer : worker.peers) {
      const std::string both = StrCat(labels, ",local=", LabelValue(peer.local.ToString()),
                                      ",remote=", LabelValue(peer.remote.ToString()));
      for (const Reading& reading : peer.readings) exposition.Add("skua_peer_", reading, both);
      for (const PathReport& path : peer.paths) {
        const std::string which = StrCat(both, ",rail=\"", path.rail, "\"",
                                         path.path ? StrCat(",path=\"", *path.path, "\"") : "");
        for (const Reading& reading : path.readings) {
          exposition.Add(path.path ? "skua_path_" : "skua_rail_", reading, which);
        }
      }
      if (peer.key != 0) {
        exposition.Add("skua_peer_", {"keyed", "1 while the connection has the key in key_id", 1},
                       StrCat(both, ",key_id=", LabelValue(apps::FormatKeyId(peer.key))));
      }
      if (!HasMoved(peer)) continue;
      exposition.Add("skua_peer_", {"moved", "1 while the peer is at the address in moved_to", 1},
                     StrCat(both, ",moved_to=", LabelValue(peer.moved_to.ToString())));
    }
  }
  return exposition.Text();
}

}  // namespace

std::string Render(const Snapshot& snapshot, Format format, const Snapshot* earlier) {
  if (format == Format::kJson) return AsJson(snapshot);
  return format == Format::kTable ? AsTable(snapshot, earlier) : AsPrometheus(snapshot);
}

}  // namespace skua::info
