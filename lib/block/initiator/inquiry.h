// Asks a target what it exports: all its volumes, one by name, or its default one.

#ifndef SKUA_BLOCK_INITIATOR_INQUIRY_H_
#define SKUA_BLOCK_INITIATOR_INQUIRY_H_

#include <optional>
#include <string>
#include <vector>

#include "block/initiator/task.h"

namespace skua::block {

class Inquiry final : public Task {
 public:
  // With no name it asks for all.
  Inquiry(Session& session, std::optional<std::string> name, skua_blk_callback done, void* user);

  bool OnEnded(Part& part) override;
  void Cancel() override;
  void Report() override;

 private:
  void Ask(bool lists);
  void TakeEntries();
  void KeepOnlyTheNamed();

  Session& session_;
  const std::optional<std::string> name_;
  const skua_blk_callback done_;
  void* const user_;
  Part part_;
  std::vector<ListEntry> entries_;
  iovec room_{};
  std::vector<skua_blk_volume_info> volumes_;
  Outcome outcome_;
};

}  // namespace skua::block

#endif  // SKUA_BLOCK_INITIATOR_INQUIRY_H_
