-- A Wireshark dissector for version 1 of Skua's wire format, as doc/wire.md gives it.
--
--   tshark -X lua_script:skua.lua -r run.pcapng
--
-- Or copy it to ~/.local/lib/wireshark/plugins/. Skua has no fixed port: a conversation is
-- recognised by its first packet with a right checksum, or a likely header if that was cut short.
-- An encrypted packet shows only its header. `skua-info --capture --clear-text` adds a decoded copy.

local skua = Proto("skua", "Skua")
skua.prefs.verify = Pref.bool("Verify checksums", true, "Slow on captures of bulk data")

local HEADER_BYTES = 20
local TAG_BYTES = 16
local SIGNATURE_BYTES = 24
local NOISE_MESSAGE_BYTES = 56
local RAIL_PROBE_BYTES = 24
local SIGNED = 0x80
local CONNECTION_HANDLER = 256

local function from_zero(names)
  local numbered = {}
  for i, name in ipairs(names) do numbered[i - 1] = name end
  return numbered
end

local TYPES = from_zero { "data", "ack", "hello", "challenge", "confirm", "refuse", "reset", "part",
  "close", "probe", "probe ack", "path challenge", "path response", "piece", "accept",
  "key change" }
local NEVER_SEALED = { hello = true, challenge = true, confirm = true, refuse = true, reset = true,
  accept = true }
local REFUSALS = from_zero { "bad cookie", "too many peers", "closing", "no such shard",
  "needs a key", "unknown key", "has no key", "busy" }
local RESET_CAUSES = from_zero { "forgotten", "key removed" }
local LANES = from_zero { "requests", "replies", "notices", "chunk", "stream", "loan", "lent record" }
local PRIORITIES = from_zero { "normal", "high", "urgent", "low" }
local RECORDS = from_zero { "message", "active message", "write", "read", "atomic", "continuation" }
local NOTICES = from_zero { "grant", "done", "abort", "result", "flow", "stream flow", "stream end",
  "vouch", "unreadable" }
local SIGNALS = from_zero { "request", "reject", "refer", "greet", "accept", "goodbye" }
local ERRORS = { [0] = "none", [9] = "unknown handler", [10] = "unknown channel", [11] = "bad key",
  [12] = "out of range", [13] = "access denied", [14] = "no space", [15] = "region revoked",
  [16] = "aborted" }
local ATOMIC_OPERATIONS = from_zero { "min", "max", "sum", "product", "logical or", "logical and",
  "bit or", "bit and", "logical xor", "bit xor", "read", "write", "swap if =", "swap if !=",
  "swap if <=", "swap if <", "swap if >=", "swap if >", "masked swap" }
local ATOMIC_TYPES = from_zero { "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64",
  "uint64", "float", "double", "complex float", "complex double", "long double",
  "complex long double", "int128", "uint128" }

-- Fields, by their filter name after "skua.".
local fields, sizes = {}, {}

local function number(name, label, size, display, names, mask)
  local make = ProtoField["uint" .. size * 8]
  fields[name] = make("skua." .. name, label, display or base.DEC, names, mask)
  sizes[name] = size
end

local function flag(name, label, mask, bits)
  fields[name] = ProtoField.bool("skua." .. name, label, bits or 8, nil, mask)
end

number("checksum", "Checksum", 4, base.HEX)
number("version", "Version", 1, base.DEC, nil, 0xf0)
number("type", "Type", 1, base.DEC, TYPES, 0x0f)
number("flags", "Flags", 1, base.HEX)
flag("flags.ack_request", "Ack request", 0x01)
flag("flags.lists_marks", "Lists marks", 0x01)
flag("flags.resent", "Resent", 0x02)
flag("flags.early", "Early", 0x04)
flag("flags.echo", "Echo", 0x08)
flag("flags.requests_held", "Requests held", 0x10)
flag("flags.replies_held", "Replies held", 0x20)
flag("flags.streams_held", "Further streams held", 0x40)
flag("flags.signed", "Signed", SIGNED)
number("count", "Count", 4)
number("key_id", "Key id", 8, base.HEX)
number("place", "Place", 8, base.HEX)
number("reset.cause", "Cause", 4, base.DEC, RESET_CAUSES)
number("ack_delay", "Ack delay", 2)
number("connection", "Connection", 4, base.HEX)
number("number", "Number", 4)
number("refusal", "Reason", 4, base.DEC, REFUSALS)
number("ack", "Ack", 4)
number("shard.acceptor", "Shard called", 1)
number("shard.initiator", "Calling shard", 1)
number("shard.given", "Shards given", 2, base.HEX)
number("reset.receiver", "Receiver's connection", 4, base.HEX)
number("token", "Token", 8, base.HEX)
number("piece.packet", "Checksum of the whole packet", 4, base.HEX)
number("piece.total", "Size of the whole packet", 2)
number("piece.index", "Index", 1)
number("piece.count", "Pieces", 1)

number("offer.incarnation", "Incarnation", 8, base.HEX)
number("offer.connection", "Connection", 4, base.HEX)
number("offer.first_number", "First number", 4)
number("offer.features", "Features", 4, base.HEX)
flag("features.streams", "Streams", 0x01, 32)
flag("features.path_validation", "Path validation", 0x02, 32)
flag("features.split_resends", "Split resends", 0x04, 32)
flag("features.one_port", "Connections on one port", 0x08, 32)
flag("features.shards", "Shards", 0x20, 32)
flag("features.encryption", "Encryption", 0x40, 32)
flag("features.rings", "Rings in shared memory", 0x80, 32)
flag("features.rails", "Rails", 0x100, 32)
flag("features.spraying", "Takes sprayed packets", 0x200, 32)
flag("features.sprays", "May spray", 0x400, 32)
number("offer.largest_frame", "Largest frame", 4)
number("cookie_time", "Cookie time", 8)
number("cookie", "Cookie", 8, base.HEX)

number("marks", "Congestion marks", 2)
number("duplicates", "Duplicates", 2)
number("range.offset", "Offset", 2)
number("range.length", "Length", 2)
number("marked", "Marked packet, low half", 2)
number("marked_count", "Marked packets", 2)

number("rail.time", "Challenger's time", 8)
number("rail.proof", "Proof", 8, base.HEX)
number("rail.largest_frame", "Largest frame", 4)
number("rail.addresses", "Further addresses", 4)
number("rail.port", "Port", 2)
fields["rail.host"] = ProtoField.ipv6("skua.rail.host", "Host")

number("lane", "Lane", 1, base.DEC, LANES)
number("position", "Position", 4)
number("stream", "Stream", 4)
number("record.kind", "Kind", 1, base.DEC, RECORDS)
number("record.fields", "Fields", 1, base.HEX)
number("record.size", "Body size", 2)
number("tag", "Tag", 8, base.HEX)
number("data", "Data", 8, base.HEX)
number("channel", "Channel", 4)
number("length", "Length", 8)
number("handle", "Handle", 8, base.HEX)
number("key", "Key", 8, base.HEX)
number("address", "Address", 8, base.HEX)
number("selector", "Selector", 4, base.HEX)
number("handler", "Handler", 2)
number("argument_count", "Arguments", 2)
number("argument", "Argument", 8, base.HEX)
number("signal", "Connection signal", 4, base.DEC, SIGNALS)
number("signal.channel", "Channel concerned", 8)
number("signal.detail", "Acceptor's port or channel", 8)
number("atomic.operation", "Operation", 2, base.DEC, ATOMIC_OPERATIONS)
number("atomic.type", "Type", 2, base.DEC, ATOMIC_TYPES)

number("notice.kind", "Kind", 1, base.DEC, NOTICES)
number("notice.flags", "Flags", 1, base.HEX)
flag("sink_is_read", "The sink is a read", 0x01)
flag("flow.announce", "Announce every message", 0x02)
flag("flow.paused", "Start no request", 0x04)
flag("flow.rewind_requests", "Rewind requests", 0x08)
flag("flow.rewind_replies", "Rewind replies", 0x10)
number("notice.error", "Error", 1, base.DEC, ERRORS)
number("notice.size", "Size", 2)
number("flow.serial", "Serial", 4)
number("flow.credit", "Credit", 4)
number("vouch.before", "First packet not vouched for", 4)
number("loan.address", "Address in the sender", 8, base.HEX)
number("loan.bytes", "Bytes lent", 8)
number("loan.guard_address", "Address of the guard", 8, base.HEX)
number("loan.guard", "Guard", 8, base.HEX)
number("loan.recalls", "Recalls", 8)
number("chunk.flags", "Flags", 1, base.HEX)
number("source", "Source", 8, base.HEX)
number("sink", "Sink", 8, base.HEX)
number("offset", "Offset", 8)

fields.payload = ProtoField.bytes("skua.payload", "Payload")
fields.padding = ProtoField.bytes("skua.padding", "Padding")
fields.sealed = ProtoField.bytes("skua.sealed", "Encrypted body")
fields.seal_tag = ProtoField.bytes("skua.seal_tag", "Authentication tag")
fields.signature = ProtoField.bytes("skua.signature", "Signature")
fields.noise = ProtoField.bytes("skua.noise", "Noise message")
fields.binding = ProtoField.bytes("skua.binding", "Binding")
skua.fields = fields

local function declare(name, label, group)
  return ProtoExpert.new("skua." .. name, label, group, expert.severity.ERROR)
end

local experts = {
  malformed = declare("malformed", "Malformed packet", expert.group.MALFORMED),
  unknown = declare("unknown", "Unknown kind", expert.group.UNDECODED),
  bad_checksum = declare("bad_checksum", "Wrong checksum", expert.group.CHECKSUM),
}
skua.experts = experts

local CRC_TABLE = {}
for byte = 0, 255 do
  local crc = byte
  for _ = 1, 8 do crc = bit.bxor(bit.rshift(crc, 1), bit.band(crc, 1) * 0x82f63b78) end
  CRC_TABLE[byte] = crc
end

local function has_right_checksum(tvb)
  local band, bxor, rshift = bit.band, bit.bxor, bit.rshift
  local text, crc = tvb:raw(4), bit.bnot(0)
  for i = 1, #text do crc = bxor(CRC_TABLE[band(bxor(crc, text:byte(i)), 255)], rshift(crc, 8)) end
  return bit.bnot(crc) == tvb(0, 4):le_int()
end

local function has(bits, mask) return bit.band(bits, mask) ~= 0 end

local function is_whole(tvb) return tvb:len() == tvb:reported_len() end

-- A sealed packet has no mark and no checksum, so what came before it has to tell.
local interface_name = Field.new("frame.interface_name")
local keyed = {}  -- By pair of addresses: true or false, once known.
local last_counts = {}  -- By sender and connection.
local verdicts = {}  -- By frame, since Wireshark comes back to them in any order.

function skua.init() keyed, last_counts, verdicts = {}, {}, {} end

local function continues_count(tvb, sender)
  local name, count = sender .. " " .. tvb(8, 4):le_uint(), tvb(0, 4):le_uint()
  local step = (count - (last_counts[name] or count)) % 2 ^ 32
  last_counts[name] = count
  return step >= 1 and step <= 1024
end

local function judge_sealed(tvb, pinfo)
  local kind = TYPES[tvb(4, 1):uint() - 0x10]
  local interface = interface_name() and interface_name().value or ""
  if not kind or interface:find("^clear text of ") then return false end
  local from = tostring(pinfo.src) .. " " .. pinfo.src_port
  local to = tostring(pinfo.dst) .. " " .. pinfo.dst_port
  local pair = from < to and from .. " " .. to or to .. " " .. from
  local signed = has(tvb(5, 1):uint(), SIGNED)
  if NEVER_SEALED[kind] or signed then
    if (kind == "confirm" or kind == "accept") and (not is_whole(tvb) or has_right_checksum(tvb)) then
      keyed[pair] = signed
    end
    return false
  end
  if keyed[pair] == nil and is_whole(tvb) and has_right_checksum(tvb) then keyed[pair] = false end
  if tvb:reported_len() < HEADER_BYTES + TAG_BYTES then return false end
  if keyed[pair] ~= nil then return keyed[pair] end
  -- The capture began after the handshake. skua-info names its interfaces for their devices.
  if continues_count(tvb, from) then keyed[pair] = true end
  return keyed[pair] or interface:find("^worker .*key_file") ~= nil or
      (is_whole(tvb) and interface:find("^worker ") ~= nil)
end

local function is_sealed(tvb, pinfo)
  if tvb:len() < HEADER_BYTES then return false end
  if verdicts[pinfo.number] == nil then verdicts[pinfo.number] = judge_sealed(tvb, pinfo) end
  return verdicts[pinfo.number]
end

-- Walks a packet. It stops the dissection by raising a table, which names the expert item if the
-- packet is at fault, and none if it was only the capture that cut it short.
local Reader = {}
Reader.__index = Reader

-- `trailer` is the size of a signature or tag that is yet to be taken.
function Reader:left() return self.tvb:reported_len() - self.trailer - self.at end

function Reader:need(size)
  if size > self:left() then error { expert = "malformed", text = "The packet ends too soon" } end
end

-- Adds the named field, and after it the flags that lie in it. Returns its value and its item.
function Reader:take(tree, name, flags)
  local size = sizes[name]
  self:need(size)
  if self.at + size > self.tvb:len() then error {} end
  local range = self.tvb(self.at, size)
  local item = tree:add_le(fields[name], range)
  for _, each in ipairs(flags or {}) do item:add_le(fields[each], range) end
  self.at = self.at + size
  return size == 8 and range:le_uint64() or range:le_uint(), item
end

function Reader:take_all(tree, names)
  for _, name in ipairs(names) do self:take(tree, name) end
end

function Reader:take_kind(tree, name, names)
  local kind = self:take(tree, name)
  return names[kind] or error { expert = "unknown", text = "Unknown " .. name .. " " .. kind }
end

function Reader:take_bytes(tree, name, size)
  self:need(size)
  local captured = math.min(size, self.tvb:len() - self.at)
  if captured > 0 then tree:add(fields[name], self.tvb(self.at, captured)) end
  self.at = self.at + size
end

-- Runs `fill` on a subtree that spans whatever it takes.
function Reader:group(tree, label, fill)
  local start = self.at
  self:need(1)
  if start >= self.tvb:len() then error {} end
  local subtree = tree:add(self.tvb(start, 1), label)
  fill(subtree)
  subtree:set_len(math.min(self.at, self.tvb:len()) - start)
end

-- Adds to the summary line, counting repeats.
function Reader:note(text)
  local last = self.notes[#self.notes]
  if last and last.text == text then
    last.count = last.count + 1
  else
    table.insert(self.notes, { text = text, count = 1 })
  end
end

local FEATURES = { "features.streams", "features.path_validation", "features.split_resends",
  "features.one_port", "features.shards", "features.encryption", "features.rings", "features.rails",
  "features.spraying", "features.sprays" }

local function read_offer(reader, tree, label)
  reader:group(tree, label, function(offer)
    reader:take_all(offer, { "offer.incarnation", "offer.connection", "offer.first_number" })
    reader:take(offer, "offer.features", FEATURES)
    reader:take(offer, "offer.largest_frame")
  end)
end

local function read_handshake(reader, tree)
  read_offer(reader, tree, "Initiator's offer")
  read_offer(reader, tree, "Acceptor's offer")
  reader:take_all(tree, { "cookie_time", "cookie" })
end

local function read_refusal(reader, tree)
  if reader:left() > 0 then read_offer(reader, tree, "Initiator's offer") end
end

local function read_signature(reader, tree)
  reader:note("key " .. reader:take(tree, "key_id"):tohex())
  reader:take_bytes(tree, "signature", SIGNATURE_BYTES - sizes.key_id)
end

-- What a signed packet has after the body that it would have with no key.
local function read_signed_part(reader, tree, kind)
  if kind == "confirm" or kind == "accept" then
    reader:take_bytes(tree, "noise", NOISE_MESSAGE_BYTES)
  elseif kind == "reset" or kind == "probe" then
    reader:take_bytes(tree, "binding", 32)
    if kind == "probe" then reader:take(tree, "place") end
  end
  reader:take_bytes(tree, "padding", reader:left())
  reader.trailer = 0
  read_signature(reader, tree)
end

local function read_sealed_body(reader, tree)
  reader:take_bytes(tree, "sealed", reader:left())
  reader.trailer = 0
  reader:take_bytes(tree, "seal_tag", TAG_BYTES)
end

local function read_shards(reader, tree)
  local acceptor = reader:take(tree, "shard.acceptor")
  local initiator = reader:take(tree, "shard.initiator")
  local given = reader:take(tree, "shard.given")
  if given % 2 == 1 then reader.summary = reader.summary .. " to shard " .. acceptor end
  if given % 4 >= 2 then reader.summary = reader.summary .. " from shard " .. initiator end
end

-- The list ends the ack, and its count ends the list.
local function count_marks(reader)
  reader:need(2)
  if not is_whole(reader.tvb) then error {} end
  return reader.tvb(reader.at + reader:left() - 2, 2):le_uint()
end

local function read_ack(reader, tree, ack, flags)
  reader:take_all(tree, { "marks", "duplicates" })
  local marks = has(flags, 0x01) and count_marks(reader)
  local list_bytes = marks and (math.floor(marks / 2) + 1) * 4 or 0
  reader:need(list_bytes)
  reader.trailer = reader.trailer + list_bytes
  while reader:left() > 0 do
    reader:group(tree, "Range", function(range)
      local first = ack + reader:take(range, "range.offset")
      local last = first + reader:take(range, "range.length") - 1
      range:append_text(string.format(": %.0f to %.0f", first % 2 ^ 32, last % 2 ^ 32))
    end)
    reader:note("range")
  end
  reader.trailer = reader.trailer - list_bytes
  if not marks then return end
  for _ = 1, marks do
    reader:take(tree, "marked")
    reader:note("mark")
  end
  reader:take_bytes(tree, "padding", reader:left() - 2)
  reader:take(tree, "marked_count")
end

local OPTIONAL_FIELDS = { { "tag" }, { "data" }, { "channel" }, { "length" }, { "handle" },
  { "key", "address" } }

-- Returns the number of arguments that open the body, and the handler that they are for.
local function read_selector(reader, tree, kind)
  if kind == "active message" then
    local handler = reader:take(tree, "handler")
    return reader:take(tree, "argument_count"), handler
  elseif kind == "atomic" then
    reader:take_kind(tree, "atomic.operation", ATOMIC_OPERATIONS)
    reader:take_kind(tree, "atomic.type", ATOMIC_TYPES)
  else
    reader:take(tree, "selector")
  end
  return 0
end

local function read_signal(reader, tree)
  local signal = reader:take_kind(tree, "signal", SIGNALS)
  tree:append_text(", connection " .. signal)
  reader:note("connection " .. signal)
  reader:take_bytes(tree, "padding", 4)
  reader:take_all(tree, { "signal.channel", "signal.detail" })
end

local function read_record(reader, tree)
  local kind = reader:take_kind(tree, "record.kind", RECORDS)
  tree:append_text(": " .. kind)
  reader:note(kind)
  local present = reader:take(tree, "record.fields")
  local size = reader:take(tree, "record.size")
  if has(present, 0x80) then error { expert = "unknown", text = "Unknown record field" } end
  for i, names in ipairs(OPTIONAL_FIELDS) do
    if has(present, bit.lshift(1, i - 1)) then reader:take_all(tree, names) end
  end
  local arguments, handler = 0, nil
  if has(present, 0x40) then arguments, handler = read_selector(reader, tree, kind) end
  if arguments > 8 or arguments * 8 > size then
    error { expert = "malformed", text = "Too many arguments" }
  end
  if handler == CONNECTION_HANDLER and arguments == 3 then
    read_signal(reader, tree)
  else
    for _ = 1, arguments do reader:take(tree, "argument") end
  end
  reader:take_bytes(tree, "payload", size - arguments * 8)
end

local NOTICE_FIELDS = { grant = { "source", "sink", "offset" }, done = { "source" },
  abort = { "sink" }, result = { "sink" }, flow = { "flow.serial", "position" },
  ["stream flow"] = { "flow.serial", "position", "stream", "flow.credit" },
  ["stream end"] = { "stream" }, vouch = { "vouch.before" },
  unreadable = { "source", "sink", "offset" } }
local FLOW_FLAGS = { "flow.announce", "flow.paused", "flow.rewind_requests", "flow.rewind_replies" }

local function read_notice(reader, tree)
  local kind = reader:take_kind(tree, "notice.kind", NOTICES)
  tree:append_text(": " .. kind)
  reader:take(tree, "notice.flags", kind:find("flow") and FLOW_FLAGS or { "sink_is_read" })
  local cause = reader:take_kind(tree, "notice.error", ERRORS)
  reader:note(cause == "none" and kind or kind .. " (" .. cause .. ")")
  reader:take_bytes(tree, "padding", 1)
  reader:take_all(tree, NOTICE_FIELDS[kind])
  if kind == "result" then reader:take_bytes(tree, "payload", (reader:take(tree, "notice.size"))) end
end

local function read_chunk(reader, tree)
  local flags = reader:take(tree, "chunk.flags", { "sink_is_read" })
  reader:take(tree, "sink")
  reader:note("chunk at " .. tostring((reader:take(tree, "offset"))))
  if has(flags, 0x01) then reader:take(tree, "source") end
  reader:need(1)
  reader:take_bytes(tree, "payload", reader:left())
end

local function read_loan(reader, tree)
  for _, name in ipairs { "address", "bytes", "guard_address", "guard", "recalls" } do
    reader:take(tree, "loan." .. name)
  end
end

local function read_lent_chunk(reader, tree)
  reader:take(tree, "chunk.flags", { "sink_is_read" })
  reader:take(tree, "sink")
  reader:note("loan at " .. tostring((reader:take(tree, "offset"))))
  reader:take(tree, "source")
  read_loan(reader, tree)
end

local function read_data(reader, tree)
  if reader:left() == 0 then return reader:note("empty") end
  local lane = reader:take_kind(tree, "lane", LANES)
  if lane == "chunk" then return read_chunk(reader, tree) end
  if lane == "loan" then return read_lent_chunk(reader, tree) end
  if lane == "lent record" then
    read_loan(reader, tree)
    lane = reader:take_kind(tree, "lane", LANES)
  end
  local label, read = "Notice", read_notice
  if lane ~= "notices" then
    label, read = "Record", read_record
    reader:take(tree, "position")
    if lane == "stream" then
      local id = reader:take(tree, "stream")
      reader:note(string.format("stream %d (%s)", id, PRIORITIES[math.floor(id / 2) % 4]))
    end
    reader:need(1)
  end
  while reader:left() > 0 do
    reader:group(tree, label, function(subtree) read(reader, subtree) end)
  end
end

local function read_token(reader, tree)
  reader:take(tree, "token")
  if reader:left() < RAIL_PROBE_BYTES then return end
  reader:note("rail probe")
  reader:take_all(tree, { "rail.time", "rail.proof", "rail.largest_frame" })
  for _ = 1, reader:take(tree, "rail.addresses") do
    reader:group(tree, "Address of a rail", function(address)
      reader:need(16)
      if reader.at + 16 > reader.tvb:len() then error {} end
      reader:take_bytes(address, "rail.host", 16)
      reader:take(address, "rail.port")
    end)
    reader:note("address")
  end
end

local function read_piece(reader, tree)
  reader:take(tree, "piece.packet")
  local total = reader:take(tree, "piece.total")
  local index = reader:take(tree, "piece.index")
  local count = reader:take(tree, "piece.count")
  reader.summary = string.format("piece %d of %d, of %d bytes", index + 1, count, total)
  local stride = math.ceil(total / math.max(count, 1))
  if count < 2 or index >= count or reader:left() ~= math.min(stride, total - index * stride) then
    error { expert = "malformed", text = "The piece is no part of such a packet" }
  end
  reader:take_bytes(tree, "payload", reader:left())
end

-- These have other fields in place of the number and the ack.
local UNNUMBERED = { ["path challenge"] = read_token, ["path response"] = read_token,
  piece = read_piece }
local BODIES = { data = read_data, ack = read_ack, hello = read_handshake,
  challenge = read_handshake, confirm = read_handshake, refuse = read_refusal,
  ["key change"] = read_signature }
local HEADER_FLAGS = { "flags.ack_request", "flags.resent", "flags.early", "flags.echo",
  "flags.requests_held", "flags.replies_held", "flags.streams_held", "flags.signed" }
local ACK_FLAGS = { "flags.lists_marks" }
for i = 2, #HEADER_FLAGS do ACK_FLAGS[i] = HEADER_FLAGS[i] end

local function read_packet(reader, tree, sealed)
  local tvb = reader.tvb
  reader:take(tree, sealed and "count" or "checksum")
  if skua.prefs.verify and not sealed and is_whole(tvb) and tvb:len() >= HEADER_BYTES and
      not has_right_checksum(tvb) then
    error { expert = "bad_checksum", text = "Wrong checksum" }
  end
  local both = reader:take(tree, "version")
  tree:add(fields.type, tvb(4, 1))
  local kind = bit.rshift(both, 4) == 1 and TYPES[bit.band(both, 15)] or
      error { expert = "unknown", text = "Unknown version or type" }
  reader.summary = kind
  local flags = reader:take(tree, "flags", kind == "ack" and ACK_FLAGS or HEADER_FLAGS)
  local delay, item = reader:take(tree, "ack_delay")
  item:append_text(delay == 0xffff and " (no sample)" or " (" .. delay * 64 .. " ns)")
  reader:take(tree, "connection")
  local signed = has(flags, SIGNED)
  reader.trailer = sealed and TAG_BYTES or signed and SIGNATURE_BYTES or 0
  if UNNUMBERED[kind] and sealed then
    reader.summary = "sealed " .. kind
    reader:take_bytes(tree, "padding", HEADER_BYTES - reader.at)
    return read_sealed_body(reader, tree)
  elseif UNNUMBERED[kind] then
    UNNUMBERED[kind](reader, tree)
    return reader:take_bytes(tree, "padding", reader:left())
  end
  local value = kind == "refuse" and reader:take_kind(tree, "refusal", REFUSALS) or
      kind == "reset" and signed and reader:take_kind(tree, "reset.cause", RESET_CAUSES) or
      reader:take(tree, "number")
  local ack = 0
  if kind == "hello" or kind == "confirm" then
    read_shards(reader, tree)
  elseif kind == "reset" then
    reader:take(tree, "reset.receiver")
  else
    ack = reader:take(tree, "ack")
  end
  if kind == "data" or type(value) == "string" then reader.summary = kind .. " " .. value end
  if kind == "probe" and signed then reader.summary = "inquiry" end
  if kind == "probe ack" and value == 0 then reader.summary = "keepalive" end
  if ack ~= 0 then reader.summary = reader.summary .. " ack=" .. ack end
  if has(flags, 0x02) then reader.summary = reader.summary .. " [resent]" end
  if sealed then
    reader.summary = "sealed " .. reader.summary
    return read_sealed_body(reader, tree)
  end
  if BODIES[kind] then BODIES[kind](reader, tree, ack, flags) end
  if signed then return read_signed_part(reader, tree, kind) end
  reader:take_bytes(tree, "padding", reader:left())
end

function skua.dissector(tvb, pinfo, root)
  local tree = root:add(skua, tvb())
  local reader = setmetatable({ tvb = tvb, at = 0, trailer = 0, summary = "", notes = {} }, Reader)
  local whole, stop = pcall(read_packet, reader, tree, is_sealed(tvb, pinfo))
  if not whole then
    if type(stop) ~= "table" then error(stop) end
    if stop.expert then tree:add_proto_expert_info(experts[stop.expert], stop.text) end
    reader:note("[" .. (stop.text or "cut short") .. "]")
  end
  local parts = { pinfo.src_port .. " → " .. pinfo.dst_port .. " " .. reader.summary }
  for _, note in ipairs(reader.notes) do
    table.insert(parts, note.count == 1 and note.text or note.text .. " x" .. note.count)
  end
  pinfo.cols.protocol = "Skua"
  pinfo.cols.info = table.concat(parts, ", ")
  return tvb:len()
end

local function recognise(tvb, pinfo, root)
  if tvb:len() < HEADER_BYTES or not TYPES[tvb(4, 1):uint() - 0x10] then return false end
  if not is_sealed(tvb, pinfo) then
    if is_whole(tvb) then
      if not has_right_checksum(tvb) then return false end
      pinfo.conversation = skua
    elseif has(tvb(5, 1):uint(), 0x40) then
      return false
    end
  end
  skua.dissector(tvb, pinfo, root)
  return true
end

skua:register_heuristic("udp", recognise)

-- A dissector that owns a port comes before any heuristic, and ports such as 7000 have one. So
-- stand in front of each, and pass on what is not Skua's.
local ports = DissectorTable.get("udp.port")
local owners = {}
local doorman = Proto("skua_port", "Skua on the port of another protocol")

function doorman.dissector(tvb, pinfo, root)
  if recognise(tvb, pinfo, root) then return tvb:len() end
  return owners[pinfo.match_uint]:call(tvb, pinfo, root)
end

for port = 1024, 65535 do
  owners[port] = ports:get_dissector(port)
  if owners[port] then ports:add(port, doorman) end
end
