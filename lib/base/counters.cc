#include "base/counters.h"

namespace skua::base {
namespace {

constexpr std::array<CountInfo, kCountKinds> kCountTable = {{
    {Count::kLinkFramesSent, "link_frames_sent", "Datagrams handed to the link"},
    {Count::kLinkFramesReceived, "link_frames_received", "Datagrams taken from the link"},
    {Count::kLinkBytesSent, "link_bytes_sent", "Bytes in those sent"},
    {Count::kLinkBytesReceived, "link_bytes_received", "Bytes in those received"},
    {Count::kLinkNoBuffer, "link_no_buffer", "Times that the link had no transmit buffer"},
    {Count::kLinkZeroCopyFrames, "link_zero_copy_frames",
     "Frames sent from the user's memory with no copy"},
    {Count::kLinkHandedOver, "link_handed_over", "Frames passed to another worker's ring"},
    {Count::kDropLinkDown, "drop_link_down", "Frames not sent because the link was down"},
    {Count::kDropLinkSend, "drop_link_send", "Frames that the device or kernel refused"},
    {Count::kDropLinkOverrun, "drop_link_overrun", "Frames lost to a full queue or ring"},
    {Count::kDropNoRoute, "drop_no_route", "Frames with no route or no answer from the neighbour"},
    {Count::kDropBadFrame, "drop_bad_frame",
     "Frames with a malformed Ethernet, IPv4 or UDP header"},
    {Count::kDropForeignFrame, "drop_foreign_frame", "Frames for another host or protocol"},
    {Count::kDropNoPort, "drop_no_port", "Datagrams for a port that no endpoint has"},
    {Count::kFaultDropped, "fault_dropped", "Frames dropped on purpose"},
    {Count::kFaultDuplicated, "fault_duplicated", "Frames duplicated on purpose"},
    {Count::kFaultReordered, "fault_reordered", "Frames reordered on purpose"},
    {Count::kFaultCorrupted, "fault_corrupted", "Frames corrupted on purpose"},
    {Count::kFaultDelayed, "fault_delayed", "Frames delayed on purpose"},
    {Count::kPacketsSent, "packets_sent", "Numbered packets sent for the first time"},
    {Count::kPacketsReceived, "packets_received", "Numbered packets accepted"},
    {Count::kPacketsResent, "packets_resent", "Numbered packets sent again"},
    {Count::kPacketsLost, "packets_lost", "Packets judged lost"},
    {Count::kAcksSent, "acks_sent", "Acks sent in a packet of their own"},
    {Count::kTailProbes, "tail_probes", "Probes sent because the last packets had no ack"},
    {Count::kTimeouts, "timeouts", "Backed-off timeouts after the probes"},
    {Count::kCongestionCuts, "congestion_cuts", "Reductions of a congestion window"},
    {Count::kCongestionUndos, "congestion_undos",
     "Reductions undone because the loss was not real"},
    {Count::kEcnMarks, "ecn_marks", "Packets received with a congestion mark"},
    {Count::kMtuProbes, "mtu_probes", "Padded probes sent"},
    {Count::kPeersUp, "peers_up", "Connections established"},
    {Count::kPeersParted, "peers_parted", "Connections ended by agreement or by a close"},
    {Count::kPeersFailed, "peers_failed",
     "Connections ended by the deadline, a restart or an error"},
    {Count::kResetsSent, "resets_sent", "Resets and refusals sent"},
    {Count::kDropMalformed, "drop_malformed", "Packets too short or ill-formed"},
    {Count::kDropChecksum, "drop_checksum", "Packets with a wrong CRC32C"},
    {Count::kDropVersion, "drop_version", "Packets of another protocol version"},
    {Count::kDropUnknownConnection, "drop_unknown_connection",
     "Packets for a connection that does not exist"},
    {Count::kDropDuplicate, "drop_duplicate", "Packets already received"},
    {Count::kDropBeyondWindow, "drop_beyond_window", "Packets numbered too far ahead"},
    {Count::kDropBadAck, "drop_bad_ack", "Packets that acknowledge what was never sent"},
    {Count::kDropBadCookie, "drop_bad_cookie", "Handshakes with a wrong, expired or used cookie"},
    {Count::kDropStaleHandshake, "drop_stale_handshake",
     "Handshake packets that came late, twice or crossed"},
    {Count::kDropPeerLimit, "drop_peer_limit", "Handshakes refused at the limit on peers"},
    {Count::kMessagesSent, "messages_sent", "Tagged and untagged sends accepted"},
    {Count::kMessagesReceived, "messages_received", "Tagged and untagged messages that arrived"},
    {Count::kMessagesUnexpected, "messages_unexpected",
     "Messages that arrived before their receive"},
    {Count::kRendezvousSent, "rendezvous_sent", "Messages announced for the receiver to pull"},
    {Count::kActiveMessagesReceived, "active_messages_received", "Handlers run"},
    {Count::kRemoteWrites, "remote_writes", "Writes served for peers"},
    {Count::kRemoteReads, "remote_reads", "Reads served for peers"},
    {Count::kRemoteAtomics, "remote_atomics", "Atomics served for peers"},
    {Count::kFramesReordered, "frames_reordered", "Frames stored to wait for an earlier one"},
    {Count::kNotReadySent, "not_ready_sent", "Times that a sender was told to hold a message"},
    {Count::kNotReadyReceived, "not_ready_received",
     "Times that a receiver told us to hold a message"},
    {Count::kRequestsRejected, "requests_rejected",
     "Requests with a wrong key, range, right, handler or channel"},
    {Count::kDropReorderFull, "drop_reorder_full",
     "Early frames left unacknowledged for lack of memory"},
    {Count::kDropStaleRecord, "drop_stale_record",
     "Records for a finished transfer or a rewound lane"},
    {Count::kDropBadRecord, "drop_bad_record", "Frames whose records break the protocol"},
    {Count::kDropNoReceive, "drop_no_receive", "Plain datagrams that found no posted receive"},
}};

constexpr bool TableFollowsEnumeration() {
  for (size_t i = 0; i < kCountKinds; ++i) {
    if (static_cast<size_t>(kCountTable[i].count) != i) return false;
  }
  return true;
}
static_assert(TableFollowsEnumeration());

}  // namespace

const std::array<CountInfo, kCountKinds>& CountTable() { return kCountTable; }

}  // namespace skua::base
