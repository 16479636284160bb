#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "drivers/links.h"
#include "link/buffer_pool.h"
#include "link/device_spec.h"
#include "worker/driver_table.h"

namespace skua::link {
namespace {

using Cases = std::vector<std::pair<std::string_view, std::string_view>>;
using test::FailsWith;

TEST(DeviceSpec, SplitsKindNameAndOptions) {
  const auto spec = DeviceSpec::Parse("pci:0000:3b:00.0, mtu = 9000,ip=10.0.0.1/24");
  ASSERT_TRUE(spec.ok()) << spec.status();
  EXPECT_EQ(spec->kind, "pci");
  EXPECT_EQ(spec->name, "0000:3b:00.0");
  EXPECT_EQ(spec->options.at("mtu"), "9000");
  EXPECT_EQ(spec->ToString(), "pci:0000:3b:00.0,ip=10.0.0.1/24,mtu=9000");
  EXPECT_TRUE(spec->CheckOptions({"ip", "mtu", "vlan"}).ok());
  EXPECT_TRUE(FailsWith(spec->CheckOptions({"ip"}), "unknown option \"mtu\"; pci takes ip="));
  EXPECT_EQ(DeviceSpec::Parse("")->ToString(), "udp");
}

TEST(DeviceSpec, APlusJoinsRailsUnlessItIsPartOfANameOrAPath) {
  for (const auto& [text, expected] :
       Cases{{"", "udp "},
             {"udp:a,mtu=1300+xdp:b,paths=4", "udp:a,mtu=1300 xdp:b,paths=4 "},
             {"udp:a + udp", "udp:a udp "},
             {"udp:a,key_file=k+udp:b", "udp:a,key_file=k udp:b,key_file=k "},
             {"udp:a+udp:b,key_file=k", "udp:a,key_file=k udp:b,key_file=k "},
             {"udp:a,key_file=c++/k+udp:b,key_file=c++/k",
              "udp:a,key_file=c++/k udp:b,key_file=c++/k "},
             {"udp,key_file=/a+b:c/tcp+udp", "udp,key_file=/a+b:c/tcp+udp "},
             {"memif:a+b,dir=/c++", "memif:a+b,dir=/c++ "}}) {
    const auto rails = DeviceSpec::ParseRails(text);
    ASSERT_TRUE(rails.ok()) << rails.status();
    std::string found;
    for (const DeviceSpec& rail : *rails) found += rail.ToString() + " ";
    EXPECT_EQ(found, expected);
  }
}

TEST(DeviceSpec, WrongRailsGetTheirCause) {
  for (const auto& [text, cause] :
       Cases{{"udp:a+", "a rail is empty"},
             {"+udp:a", "a rail is empty"},
             {"udp:a++udp:b", "a rail is empty"},
             {"udp:a+tcp:b", "unknown kind \"tcp\""},
             {"udp:a+udp:a,mtu=1300", "udp:a is given twice"},
             {"udp:a,key_file=k+udp:b,key_file=l", "different key files"},
             {"udp:1+udp:2+udp:3+udp:4+udp:5+udp:6+udp:7+udp:8+udp:9", "9 rails; the most is 8"}}) {
    EXPECT_TRUE(FailsWith(DeviceSpec::ParseRails(text).status(), cause)) << text;
  }
}

TEST(DeviceSpec, AWrongStringGetsItsCauseAndTheValidForms) {
  for (const auto& [text, cause] : Cases{{"tcp:eth0", "unknown kind \"tcp\""},
                                         {"eth0", "unknown kind \"eth0\""},
                                         {":eth0", "unknown kind"},
                                         {",", "unknown kind"},
                                         {"memif", "a name must follow \"memif:\""},
                                         {"udp:", "a name must follow"},
                                         {"udp,", "is not key=value"},
                                         {"udp,loss", "\"loss\" is not key=value"},
                                         {"udp,=1", "is not key=value"},
                                         {"udp,mtu=1,mtu=2", "\"mtu\" is given twice"}}) {
    const absl::Status status = DeviceSpec::Parse(text).status();
    EXPECT_TRUE(FailsWith(status, cause));
    EXPECT_TRUE(FailsWith(status, "valid forms are udp, udp:IFACE, memif:NAME"));
  }
}

TEST(OpenLink, AnErrorQuotesTheDeviceAndNamesTheCause) {
  test::Owner owner;
  for (const auto& [text, cause] :
       Cases{{"udp:nowhere0", "no interface is named \"nowhere0\"; with an address there are: lo"},
             {"udp:lo,los=1%",
              "unknown option \"los\"; udp takes mtu= paths= dscp= dscp_low= dscp_high= "
              "dscp_urgent=, and every kind takes loss="},
             {"pci:a,ip=10.0.0.1/24;pci:b,ip=10.0.0.2/24", "only the libfabric provider takes one"},
             {"udp:lo;udp:eth1", "only the libfabric provider takes one"},
             {"pci:0000:3b:00.0,key_file=k,zero_copy=1", "encrypting a packet copies it"},
             {"udp:lo,dscp_high=64", "dscp_high=64 is not a number from 0 to 63"},
             {"udp:lo,paths=0", "paths=0 is not a number from 1 to 128"},
             {"udp:lo,paths=129", "paths=129 is not a number from 1 to 128"},
             {"memif:a,paths=2", "crosses no switch"},
             {"verbs:a,paths=2", "cannot spray"},
             {"udp:lo,mtu=100", "mtu=100 is not a number from 1228 to 9000"},
             {"udp:lo,mtu=big", "mtu=big is not a number"},
             {"udp:lo,loss=1", "write loss=2% or loss=0.02"},
             {"udp:lo,loss=101%", "from 0% to 100%"},
             {"udp:lo,corrupt=-1%", "from 0% to 100%"},
             {"udp:lo,reorder=nan", "from 0% to 100%"},
             {"udp:lo,duplicate=%", "from 0% to 100%"},
             {"udp:lo,delay=5", "with a unit"},
             {"udp:lo,delay=-5ms", "with a unit"},
             {"udp:lo,delay=1h", "at most 10s"},
             {"udp:lo,seed=x", "seed=x is not a whole number"}}) {
    const absl::Status status = worker::OpenLink(text, owner.environment()).status();
    EXPECT_TRUE(FailsWith(status, cause));
    EXPECT_TRUE(FailsWith(status, "device \"" + std::string(text) + "\": "));
  }
}

TEST(OpenLink, PrioritiesHaveTheUsualClassesUnlessTheLinkNamesItsOwn) {
  using Marks = std::array<Mark, 4>;
  test::Owner owner;
  const auto marks = [&](const std::string& options) {
    return worker::OpenLink("udp:lo" + options, owner.environment()).value()->properties().marks;
  };
  EXPECT_EQ(marks(""), (Marks{Mark(8), Mark(), Mark(34), Mark(46)}));
  EXPECT_EQ(marks(",dscp_low=0,dscp_high=10,loss=1%"), (Marks{Mark(), Mark(), Mark(10), Mark(46)}));
  EXPECT_EQ(marks(",dscp=0"), Marks());
  EXPECT_EQ(marks(",dscp=26"), Marks());
  EXPECT_EQ(marks(",dscp=26,dscp_low=0,dscp_urgent=48"),
            (Marks{Mark(0), Mark(), Mark(), Mark(48)}));
}

TEST(BufferPool, GrowsToItsLimitAndRegistersEachSlab) {
  std::vector<base::MutableBytes> slabs;
  slabs.reserve(3);
  size_t deregistered = 0;
  {
    BufferPool pool(
        {.buffer_bytes = 1000,
         .max_buffers = 10,
         .slab_buffers = 4,
         .register_slab = [&](base::MutableBytes slab) { return &slabs.emplace_back(slab); },
         .deregister_slab = [&](void* handle) { EXPECT_EQ(handle, &slabs[deregistered++]); }});
    std::array<Buffer, 12> buffers{};
    ASSERT_EQ(pool.Allocate(buffers), 10U);
    EXPECT_EQ(pool.in_use(), 10U);
    for (const Buffer& buffer : std::span(buffers).first(10)) {
      const auto& slab = *static_cast<base::MutableBytes*>(buffer.handle);
      EXPECT_TRUE(slab.data() <= buffer.data && buffer.data + 1000 <= slab.data() + slab.size());
      EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data) % 64, 0U);
    }
    for (const Buffer& buffer : std::span(buffers).first(10)) pool.Free(buffer);
    EXPECT_EQ(pool.in_use(), 0U);
    ASSERT_EQ(pool.Allocate(std::span(buffers).last(1)), 1U);
    EXPECT_EQ(buffers[11].data, buffers[9].data) << "the warmest buffer comes first";
  }
  EXPECT_EQ(deregistered, 3U);
}

TEST(BufferPool, ASlabThatCannotBeRegisteredIsBackPressure) {
  std::optional<void*> answer;
  BufferPool pool({.buffer_bytes = 100, .max_buffers = 8, .register_slab = [&](base::MutableBytes) {
                     return answer;
                   }});
  std::array<Buffer, 8> buffers{};
  EXPECT_EQ(pool.Allocate(buffers), 0U);
  answer = nullptr;
  EXPECT_EQ(pool.Allocate(buffers), 8U);
}

TEST(DeviceSpec, NeverQuotesWhatLooksLikeAKey) {
  const std::string key(64, 'a');
  for (const char* start : {"udp,key=", "udp,key_file=0x", "udp,", "bogus, key_file = ", ""}) {
    const absl::Status status = DeviceSpec::Parse(start + key).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << start;
    EXPECT_EQ(std::string(status.message()).find(key), std::string::npos) << start;
  }
  EXPECT_TRUE(DeviceSpec::Parse("udp,key_file=/run/" + key + "/key").ok());
}

}  // namespace
}  // namespace skua::link
