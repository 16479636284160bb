#include "block/initiator/inquiry.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"

namespace skua::block {

Inquiry::Inquiry(Session& session, std::optional<std::string> name, skua_blk_callback done,
                 void* user)
    : session_(session), name_(std::move(name)), done_(done), user_(user) {
  part_.task = this;
  Ask(/*lists=*/name_ != "");
}

void Inquiry::Ask(bool lists) {
  entries_.assign(lists ? SKUA_BLK_MAX_VOLUMES : 1, {});
  room_ = {entries_.data(), lists ? entries_.size() * sizeof(ListEntry) : sizeof(Description)};
  part_.lists = lists;
  part_.buffers = {&room_, 1};
  session_.Submit(session_.control(), part_);
}

bool Inquiry::OnEnded(Part& /*part*/) {
  if (part_.lists && (part_.error == Error::kPeerTooOld || part_.error == Error::kUnknownHandler)) {
    Ask(/*lists=*/false);  // It has one volume, with no name.
    return false;
  }
  if (!part_.ok()) {
    outcome_ = FailureOf(part_);
    return true;
  }
  TakeEntries();
  if (name_ && !name_->empty()) KeepOnlyTheNamed();
  return true;
}

void Inquiry::TakeEntries() {
  entries_.resize(part_.lists ? part_.answer_bytes / sizeof(ListEntry) : 1);
  for (ListEntry& entry : entries_) {
    entry.name.back() = '\0';
    if (!IsVolumeName(entry.name.data())) continue;
    const Description& found = entry.description;
    const auto block_shift = static_cast<uint8_t>(found.flags >> Description::kBlockShift);
    skua_blk_volume_info& volume = volumes_.emplace_back(skua_blk_volume_info{
        .id = found.volume,
        .size_bytes = found.size_bytes,
        .block_bytes = uint64_t{1} << std::min<int>(block_shift, std::countr_zero(kMaxBlockBytes)),
        .flags = static_cast<uint8_t>(found.flags) | (part_.lists ? 0 : SKUA_BLK_DEFAULT)});
    if (found.volume == 0) {
      volume.flags |= SKUA_BLK_UNIDENTIFIED | uint64_t{session_.runs().NewToken()} << kTokenShift;
    }
    std::string_view(entry.name.data()).copy(volume.name, sizeof volume.name - 1);
  }
}

void Inquiry::KeepOnlyTheNamed() {
  constexpr size_t kMostNamed = 8;
  std::string others;
  for (size_t index = 0; index < volumes_.size(); ++index) {
    const skua_blk_volume_info volume = volumes_[index];
    if (name_ == volume.name) return volumes_.assign(1, volume);
    if (index > kMostNamed) continue;
    const char* const shown = volume.name[0] == '\0' ? "a default one with no name" : volume.name;
    absl::StrAppend(&others, index == 0 ? "" : ", ", index == kMostNamed ? "and more" : shown);
  }
  outcome_ = {ENOENT,
              absl::StrCat("the target has no volume '", name_.value_or(""),
                           "' for this initiator; it has ", others.empty() ? "none" : others)};
}

void Inquiry::Cancel() { outcome_ = {ECANCELED, "the initiator was closed"}; }

void Inquiry::Report() {
  if (outcome_.error != 0) volumes_.clear();
  const skua_blk_result result = {.size = sizeof result,
                                  .error = outcome_.error,
                                  .text = outcome_.text.c_str(),
                                  .volumes = volumes_.data(),
                                  .volume_count = volumes_.size()};
  done_(user_, &result);
}

}  // namespace skua::block
