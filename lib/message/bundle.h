// A bundle is one operation whose payload is the encoded records of many small injected messages.
//
// A quiet message with no context is all in its record, so it needs no operation of its own while
// it waits for company. Frames take a bundle's records whole, and nothing shows on the wire. If the
// peer wants to treat a message by itself, its bundle is split up again.

#ifndef SKUA_MESSAGE_BUNDLE_H_
#define SKUA_MESSAGE_BUNDLE_H_

#include <cstdint>

#include "message/peer.h"
#include "message/request.h"

namespace skua::message {

// Queues the message, or returns false if it must be an operation of its own.
bool SendInBundle(Station& station, const Request& request, uint8_t tag_field, uint64_t tag);

// Reports the first `count` messages, if there is a reporter.
void ReportBundled(const Outbound& bundle, Reporter* reporter, uint32_t count, Error error);

// Makes an operation of each message in the bundles of which nothing has been sent.
void SplitBundles(Peer& peer);

}  // namespace skua::message

#endif  // SKUA_MESSAGE_BUNDLE_H_
