/* Both ends of libskua-blk in one loop: it exports an array as a volume, and uses it by its name.
 */

#include <poll.h>
#include <skua/blk.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static skua_reason reason;

static void check(skua_error error) {
  if (error == SKUA_OK) return;
  fprintf(stderr, "%s\n", reason.text[0] != '\0' ? reason.text : skua_describe(error));
  exit(EXIT_FAILURE);
}

/* ---- The target's disk. A real one would start the I/O here, and complete it later. ---- */

static char disk[1 << 20];

static void submit(void* user, skua_blk_io* io) {
  char* place = (char*)user + io->offset;
  if (io->operation == SKUA_BLK_READ) memcpy(io->data, place, io->length);
  if (io->operation == SKUA_BLK_WRITE) memcpy(place, io->data, io->length);
  if (io->operation == SKUA_BLK_DISCARD) memset(place, 0, io->length);
  skua_blk_io_complete(io, 0);
}

/* ---- The initiator ---- */

static skua_blk_volume_info found;
static int open_requests;

static void done(void* user, const skua_blk_result* result) {
  (void)user;
  if (result->error != 0) {
    fprintf(stderr, "%s\n", result->text);
    exit(EXIT_FAILURE);
  }
  if (result->volume_count != 0) found = result->volumes[0];
  --open_requests;
}

static void start(skua_blk_volume* volume, uint64_t operation, struct iovec buffer) {
  const skua_blk_request request = {.size = sizeof request,
                                    .operation = operation,
                                    .offset = 1000,
                                    .length = buffer.iov_len,
                                    .buffers = &buffer,
                                    .buffer_count = 1,
                                    .done = done};
  check(skua_blk_submit(volume, &request));
  ++open_requests;
}

/* ---- The host's loop ---- */

static void run(skua_blk_target* target, skua_blk_initiator* initiator) {
  struct pollfd watched[] = {{.fd = skua_blk_target_descriptor(target), .events = POLLIN},
                             {.fd = skua_blk_initiator_descriptor(initiator), .events = POLLIN}};
  while (open_requests != 0) {
    if (skua_blk_target_poll(target) != 0 || skua_blk_initiator_poll(initiator) != 0) continue;
    const int64_t first = skua_blk_target_prepare_sleep(target);
    const int64_t second = skua_blk_initiator_prepare_sleep(initiator);
    const int64_t milliseconds = (first < second ? first : second) / 1000000;
    poll(watched, 2, milliseconds < 1000 ? (int)milliseconds : 1000);
  }
}

int main(void) {
  const skua_blk_target_options listening = {
      .size = sizeof listening, .listen = "127.0.0.1:0", .device = "udp:lo"};
  const skua_blk_export_options scratch = {.size = sizeof scratch,
                                           .name = "scratch",
                                           .size_bytes = sizeof disk,
                                           .block_bytes = 512,
                                           .submit = submit,
                                           .user = disk};
  skua_blk_target* target;
  check(skua_blk_target_open(&listening, &target, &reason));
  check(skua_blk_target_add(target, &scratch, &reason));

  char address[SKUA_ADDRESS_TEXT_BYTES];
  const skua_blk_initiator_options calling = {
      .size = sizeof calling,
      .target = skua_address_format(skua_blk_target_address(target), address, sizeof address),
      .device = "udp:lo"};
  skua_blk_initiator* initiator;
  check(skua_blk_initiator_open(&calling, &initiator, &reason));
  check(skua_blk_describe(initiator, "scratch", done, NULL));
  ++open_requests;
  run(target, initiator);

  char written[] = "across two sectors, and whole in neither";
  char back[sizeof written] = "";
  skua_blk_volume* volume;
  check(skua_blk_volume_open(initiator, &found, &volume));
  start(volume, SKUA_BLK_WRITE, (struct iovec){written, sizeof written});
  run(target, initiator);
  start(volume, SKUA_BLK_READ, (struct iovec){back, sizeof back});
  run(target, initiator);
  printf("%s: %s\n", found.name, back);

  skua_blk_initiator_close(initiator);
  while (skua_blk_target_close(target) == SKUA_ERROR_BUSY) skua_blk_target_poll(target);
  return strcmp(written, back) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
