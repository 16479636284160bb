// Every atomic operation on every type does between two versions what it does within the release.

#include <rdma/fi_atomic.h>

#include <array>
#include <cstring>
#include <deque>

#include "compat/provider_peer.h"

namespace skua::test {
namespace {

enum class Form : uint8_t { kPlain, kFetch, kCompare };

// Pairwise less, equal and greater, with a zero for the logical operations.
constexpr size_t kElements = 4;
using Numbers = std::array<int, kElements>;
constexpr Numbers kTargets = {6, 5, -3, 0};
constexpr Numbers kOperands = {3, 9, 7, 2};
constexpr Numbers kCompares = {2, 5, 4, 0};

// Room for the widest type.
struct alignas(16) Cell : std::array<char, kElements * 32> {};

struct Trial {
  fi_datatype type;
  fi_op op;
  Form form;
  Cell operands{}, compares{}, fetched{};
};

// A complex number takes two of the numbers, and the remaining ones are zero.
Cell Encode(const Numbers& numbers, fi_datatype type, size_t element_bytes) {
  Cell cell{};
  const auto store = [&]<typename T>(T) {
    for (size_t i = 0; i < kElements; ++i)
      reinterpret_cast<T*>(cell.data())[i] = static_cast<T>(numbers[i]);
  };
  if (type == FI_FLOAT || type == FI_FLOAT_COMPLEX) {
    store(0.0F);
  } else if (type == FI_DOUBLE || type == FI_DOUBLE_COMPLEX) {
    store(0.0);
  } else if (type == FI_LONG_DOUBLE || type == FI_LONG_DOUBLE_COMPLEX) {
    store(0.0L);
  } else {
    for (size_t i = 0; i < kElements; ++i) {
      const __int128 wide = numbers[i];
      std::memcpy(&cell[i * element_bytes], &wide, element_bytes);
    }
  }
  return cell;
}

// Without the six bytes of padding that follow a long double.
std::string Significant(Cell cell, fi_datatype type) {
  if (type == FI_LONG_DOUBLE || type == FI_LONG_DOUBLE_COMPLEX) {
    for (size_t at = 0; at < cell.size(); at += 16) std::memset(&cell[at + 10], 0, 6);
  }
  return {cell.begin(), cell.end()};
}

void StartTrial(Node& node, Trial& trial, uint64_t address, uint64_t key) {
  auto& [type, op, form, operands, compares, fetched] = trial;
  fid_ep* const endpoint = node.endpoint;
  MUST(form == Form::kPlain ? fi_atomic(endpoint, &operands, kElements, nullptr, node.peer, address,
                                        key, type, op, nullptr)
       : form == Form::kFetch
           ? fi_fetch_atomic(endpoint, &operands, kElements, nullptr, &fetched, nullptr, node.peer,
                             address, key, type, op, nullptr)
           : fi_compare_atomic(endpoint, &operands, kElements, nullptr, &compares, nullptr,
                               &fetched, nullptr, node.peer, address, key, type, op, nullptr));
}

// What each valid atomic leaves in the server's memory and fetches, by its type, operation and
// form.
using Outcomes = std::map<std::tuple<int, int, Form>, std::string>;

Outcomes RunEveryAtomic(Node& client, Node& server) {
  Join(client, server);
  std::deque<Trial> trials;
  std::vector<Cell> memory;
  for (int type = 0; type <= FI_UINT128; ++type) {
    for (int op = 0; op <= FI_MSWAP; ++op) {
      for (const auto& [form, flags] : {std::pair{Form::kPlain, 0ULL},
                                        {Form::kFetch, FI_FETCH_ATOMIC},
                                        {Form::kCompare, FI_COMPARE_ATOMIC}}) {
        Trial trial{static_cast<fi_datatype>(type), static_cast<fi_op>(op), form};
        fi_atomic_attr valid{};
        if (fi_query_atomic(client.domain, trial.type, trial.op, &valid, flags) != 0) continue;
        trial.operands = Encode(kOperands, trial.type, valid.size);
        trial.compares = Encode(kCompares, trial.type, valid.size);
        memory.push_back(Encode(kTargets, trial.type, valid.size));
        trials.push_back(trial);
      }
    }
  }
  fid_mr* const region = server.Register(memory.data(), memory.size() * sizeof(Cell));
  for (size_t i = 0; i < trials.size(); ++i) {
    StartTrial(client, trials[i], i * sizeof(Cell), fi_mr_key(region));
  }
  for (size_t i = 0; i < trials.size(); ++i) Next(client.sends);
  MUST(server.Close(&region->fid));
  Outcomes outcomes;
  for (size_t i = 0; const Trial& trial : trials) {
    outcomes[{trial.type, trial.op, trial.form}] =
        Significant(memory[i++], trial.type) + Significant(trial.fetched, trial.type);
  }
  return outcomes;
}

TEST_P(ProviderTest, EveryAtomicHasTheOutcomeThatItHasWithinTheRelease) {
  Open();
  const Outcomes outcomes = RunEveryAtomic(client(), server());
  EXPECT_EQ(ServerCount("remote_atomics"), outcomes.size());
  static const Outcomes expected = RunEveryAtomic(*OpenNode(Version::kRelease, "udp:lo", {}),
                                                  *OpenNode(Version::kRelease, "udp:lo", {}));
  EXPECT_GT(expected.size(), 400U);
  EXPECT_EQ(expected.at({FI_INT8, FI_SUM, Form::kPlain}).substr(0, kElements), "\x09\x0e\x04\x02");
  for (const auto& [trial, outcome] : expected) {
    EXPECT_TRUE(outcomes.contains(trial) && outcomes.at(trial) == outcome)
        << testing::PrintToString(trial);
  }
}

TEST_P(ProviderTest, AtomicsWithABadKeyAreRejected) {
  Open();
  Join(client(), server());
  for (const Form form : {Form::kPlain, Form::kFetch, Form::kCompare}) {
    Trial trial{FI_UINT64, form == Form::kCompare ? FI_CSWAP : FI_SUM, form};
    StartTrial(client(), trial, 0, 12'345);
    EXPECT_EQ(NextOrError(client().sends).err, FI_EKEYREJECTED);
  }
  EXPECT_EQ(ServerCount("requests_rejected"), 3U);
}

}  // namespace
}  // namespace skua::test
