#include "fabric/rig.h"

#include <dirent.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <stdexcept>
#include <thread>

namespace skua::test {

ssize_t Must(ssize_t result, const char* call, const char* file, int line) {
  if (result >= 0) return result;
  throw std::runtime_error(std::string(file) + ":" + std::to_string(line) + ": " + call + ": " +
                           fi_strerror(static_cast<int>(-result)));
}

bool Eventually(const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(kPatienceMs);
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

std::string Payload(size_t size, unsigned seed) {
  std::string bytes(size, '\0');
  char* const data = bytes.data();
  for (size_t i = 0; i < size; ++i) {
    seed = seed * 1664525 + 1013904223;
    data[i] = static_cast<char>(seed >> 24U);
  }
  return bytes;
}

uint64_t Counted(const char* name) {
  void* const provider = dlopen("libskua-fi.so", RTLD_NOW | RTLD_NOLOAD);
  void* const read = provider == nullptr ? nullptr : dlsym(provider, "skua_fabric_counter");
  if (read == nullptr) throw std::runtime_error("the provider is not loaded");
  const uint64_t count = reinterpret_cast<uint64_t (*)(const char*)>(read)(name);
  if (count == UINT64_MAX) throw std::runtime_error(std::string("no counter is called ") + name);
  return count;
}

size_t CountOwn(const char* folder) {
  DIR* const entries = opendir((std::string("/proc/self/") + folder).c_str());
  size_t count = 0;
  while (const dirent* entry = readdir(entries)) count += entry->d_name[0] != '.' ? 1 : 0;
  closedir(entries);
  return count;
}

Setting::Setting(const char* name, const std::string& value) : name_(name) {
  if (const char* const before = getenv(name)) before_ = before;
  setenv(name, value.c_str(), 1);
}

Setting::~Setting() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

Link::Link() : one("udp:lo"), other("udp:lo") {
  static int serial = 0;
  if (!IsMemif()) return;
  const std::string wire =
      "memif:fabric" + std::to_string(getpid()) + "-" + std::to_string(serial++);
  one = wire + ",side=1";
  other = wire + ",side=2";
}

bool Link::IsMemif() {
  const char* const kind = getenv("SKUA_TEST_LINK");
  return kind != nullptr && std::string(kind) == "memif";
}

Info Owned(fi_info* info) { return {info, fi_freeinfo}; }

Info HintsForSkua() {
  Info hints = Owned(fi_allocinfo());
  hints->fabric_attr->prov_name = strdup("skua");
  return hints;
}

Info Offer(const fi_info* hints, const char* node, const char* service, uint64_t flags) {
  fi_info* found = nullptr;
  const int result = fi_getinfo(fi_version(), node, service, flags, hints, &found);
  if (result != -FI_ENODATA) MUST(result);
  return Owned(result == 0 ? found : nullptr);
}

Entry NextOrError(fid_cq* queue) {
  Entry entry{};
  const ssize_t result = fi_cq_sreadfrom(queue, &entry, 1, &entry.source, nullptr, kPatienceMs);
  MUST(result == -FI_EAVAIL ? fi_cq_readerr(queue, &entry, 0) : result);
#if FI_VERSION_GE(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), FI_VERSION(1, 20))
  if (result == -FI_EAVAIL) entry.source = entry.src_addr;
#endif
  return entry;
}

Entry Next(fid_cq* queue) {
  const Entry entry = NextOrError(queue);
  MUST(-entry.err);
  return entry;
}

bool IsEmpty(fid_cq* queue) { return fi_cq_read(queue, nullptr, 0) == -FI_EAGAIN; }

sockaddr_in NameOf(fid_t object) {
  sockaddr_in name{};
  size_t size = sizeof name;
  MUST(fi_getname(object, &name, &size));
  return name;
}

Node::Node(const Recipe& recipe) : info(Owned(nullptr)), recipe_(recipe) {}

// Since it delegates, a step that fails closes what the earlier ones have opened.
Node::Node(const std::string& device, const Recipe& recipe) : Node(recipe) {
  const Info hints = HintsForSkua();
  hints->caps = recipe.caps;
  hints->ep_attr->type = recipe.type;
  hints->domain_attr->name = strdup((device + recipe.options).c_str());
  if (recipe.adjust) recipe.adjust(*hints);
  info = Offer(hints.get());
  MUST(info != nullptr ? 0 : -FI_ENODATA);
  MUST(fi_fabric(info->fabric_attr, &fabric, nullptr));
  Keep(fabric);
  MUST(fi_domain(fabric, info.get(), &domain, nullptr));
  Keep(domain);
  fi_eq_attr event_attributes{.wait_obj = recipe.wait};
  MUST(fi_eq_open(fabric, &event_attributes, &events, nullptr));
  Keep(events);
  fi_av_attr vector_attributes{.rx_ctx_bits = kContextBits};
  MUST(fi_av_open(domain, &vector_attributes, &vector, nullptr));
  Keep(vector);
  sends = OpenQueue();
  receives = recipe.one_queue ? sends : OpenQueue();
}

Node::~Node() {
  for (size_t before = SIZE_MAX; open_.size() < before;) {
    before = open_.size();
    for (fid* const object : std::vector(open_.rbegin(), open_.rend())) Close(object);
  }
  EXPECT_EQ(open_.size(), 0U) << "objects refuse to close";
}

void Node::Forget(fid_t object) {
  const std::lock_guard lock(mutex_);
  std::erase(open_, object);
}

void Node::Remember(fid_t object) {
  const std::lock_guard lock(mutex_);
  open_.push_back(object);
}

int Node::Close(fid_t object) {
  {
    const std::lock_guard lock(mutex_);
    std::erase(open_, object);  // First, as another thread may be given its address next.
  }
  const int result = fi_close(object);
  if (result != 0) Remember(object);
  return result;
}

fid_cq* Node::OpenQueue(fi_cq_format format, fid_wait* set) {
  fi_cq_attr attributes{.size = recipe_.queue_size,
                        .format = format,
                        .wait_obj = set != nullptr ? FI_WAIT_SET : recipe_.wait,
                        .wait_set = set};
  fid_cq* queue = nullptr;
  MUST(fi_cq_open(domain, &attributes, &queue, nullptr));
  queue->fid.context = queue;
  return Keep(queue);
}

fid_cntr* Node::OpenCounter() {
  fi_cntr_attr attributes{.wait_obj = recipe_.wait};
  fid_cntr* counter = nullptr;
  MUST(fi_cntr_open(domain, &attributes, &counter, nullptr));
  counter->fid.context = counter;
  return Keep(counter);
}

fid_mr* Node::Register(void* memory, size_t size, uint64_t access) {
  fid_mr* region = nullptr;
  MUST(fi_mr_reg(domain, memory, size, access, 0, next_key_++, 0, &region, nullptr));
  return Keep(region);
}

fid_ep* Node::OpenBareEndpoint(fi_info* description) {
  fid_ep* opened = nullptr;
  MUST(fi_endpoint(domain, description != nullptr ? description : info.get(), &opened, nullptr));
  return Keep(opened);
}

fid_ep* Node::OpenEndpoint(fi_info* description) {
  fid_ep* const opened = OpenBareEndpoint(description);
  const bool connected = (description != nullptr ? *description : *info).ep_attr->type == FI_EP_MSG;
  MUST(fi_ep_bind(opened, connected ? &events->fid : &vector->fid, 0));
  MUST(fi_ep_bind(opened, &sends->fid, FI_TRANSMIT | recipe_.bind_flags));
  MUST(fi_ep_bind(opened, &receives->fid, FI_RECV | recipe_.bind_flags));
  return opened;
}

fid_ep* Node::StartEndpoint(fi_info* description) {
  fid_ep* const opened = OpenEndpoint(description);
  MUST(fi_enable(opened));
  return opened;
}

fid_ep* Node::StartContext(fid_ep* scalable, int index, uint64_t direction, fid_cq* queue) {
  fid_ep* context = nullptr;
  MUST(direction == FI_RECV ? fi_rx_context(scalable, index, nullptr, &context, nullptr)
                            : fi_tx_context(scalable, index, nullptr, &context, nullptr));
  MUST(fi_ep_bind(Keep(context), &queue->fid, direction));
  MUST(fi_enable(context));
  return context;
}

fi_addr_t Node::Insert(fid_ep* other) {
  std::array<char, FI_NAME_MAX> name{};
  size_t size = name.size();
  MUST(fi_getname(&other->fid, name.data(), &size));
  fi_addr_t number = FI_ADDR_NOTAVAIL;
  MUST(fi_av_insert(vector, name.data(), 1, &number, 0, nullptr) - 1);
  return number;
}

Event NextEvent(fid_eq* queue) {
  alignas(fi_eq_cm_entry) std::array<char, sizeof(fi_eq_cm_entry) + 512> bytes{};
  Event event;
  const ssize_t size = fi_eq_sread(queue, &event.type, bytes.data(), bytes.size(), kPatienceMs, 0);
  if (size == -FI_EAVAIL) {
    fi_eq_err_entry entry{};
    MUST(fi_eq_readerr(queue, &entry, 0));
    event.error = entry.err;
    event.source = entry.fid;
    const auto* const data = static_cast<const char*>(entry.err_data);
    event.data.assign(data, data + entry.err_data_size);
    return event;
  }
  MUST(size);
  const auto& entry = *reinterpret_cast<const fi_eq_cm_entry*>(bytes.data());
  event.source = entry.fid;
  if (event.type == FI_CONNREQ) event.info.reset(entry.info);
  event.data.assign(bytes.data() + sizeof entry, bytes.data() + size);
  return event;
}

fid_pep* Listen(Node& node) {
  fid_pep* listener = nullptr;
  MUST(fi_passive_ep(node.fabric, node.info.get(), &listener, nullptr));
  node.Keep(listener);
  MUST(fi_pep_bind(listener, &node.events->fid, 0));
  MUST(fi_listen(listener));
  return listener;
}

fid_ep* Connect(Node& client, fid_ep* endpoint, Node& server, fid_pep* listener,
                const std::function<fid_ep*(fi_info*)>& open) {
  std::array<char, FI_NAME_MAX> name{};
  size_t size = name.size();
  MUST(fi_getname(&listener->fid, name.data(), &size));
  MUST(fi_connect(endpoint, name.data(), nullptr, 0));
  const Event request = NextEvent(server.events);
  MUST(request.type == FI_CONNREQ ? 0 : -FI_ENOMSG);
  fid_ep* const accepted =
      open ? open(request.info.get()) : server.OpenEndpoint(request.info.get());
  MUST(fi_accept(accepted, nullptr, 0));
  EXPECT_EQ(NextEvent(server.events).type, FI_CONNECTED);
  EXPECT_EQ(NextEvent(client.events).type, FI_CONNECTED);
  return accepted;
}

Pair::Pair(const Recipe& recipe, const std::function<void(Node&, fid_ep*)>& prepare)
    : a(link.one, recipe), b(link.other, recipe) {
  const auto start = [&](Node& node, fi_info* description) {
    node.endpoint = node.OpenEndpoint(description);
    if (prepare) prepare(node, node.endpoint);
    MUST(fi_enable(node.endpoint));
    return node.endpoint;
  };
  start(a, nullptr);
  if (recipe.type == FI_EP_MSG) {
    Connect(a, a.endpoint, b, Listen(b), [&](fi_info* request) { return start(b, request); });
    return;
  }
  a.peer = a.Insert(start(b, nullptr));
  b.peer = b.Insert(a.endpoint);
}

void Post(Node& node, std::string& room, void* context) {
  MUST(fi_recv(node.endpoint, room.data(), room.size(), nullptr, FI_ADDR_UNSPEC, context));
}

void Send(Node& node, const std::string& bytes, void* context) {
  MUST(fi_send(node.endpoint, bytes.data(), bytes.size(), nullptr, node.peer, context));
}

void ExpectDelivery(Node& from, Node& to, size_t size) {
  const std::string sent = Payload(size);
  std::string received(size, '\0');
  iovec buffer{received.data(), size};
  const fi_msg receive{.msg_iov = &buffer, .iov_count = 1, .addr = FI_ADDR_UNSPEC};
  MUST(fi_recvmsg(to.endpoint, &receive, FI_COMPLETION));
  buffer.iov_base = const_cast<char*>(sent.data());
  const fi_msg send{.msg_iov = &buffer, .iov_count = 1, .addr = from.peer};
  MUST(fi_sendmsg(from.endpoint, &send, FI_COMPLETION));
  EXPECT_EQ(Next(to.receives).len, size);
  EXPECT_EQ(Next(from.sends).flags, FI_MSG | FI_SEND);
  EXPECT_TRUE(received == sent);
}

}  // namespace skua::test
