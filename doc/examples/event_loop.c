/* Skua inside a program's own event loop, from C: one tagged message, and poll(2) to sleep.
 *
 *   cc event_loop.c $(pkg-config --cflags --libs skua) && ./a.out [DEVICE]
 */

#include <poll.h>
#include <skua/skua.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static skua_reason reason;

static void check(skua_error error) {
  if (error == SKUA_OK) return;
  fprintf(stderr, "%s\n", reason.text[0] != '\0' ? reason.text : skua_describe(error));
  exit(EXIT_FAILURE);
}

/* A real loop watches its other descriptors here too, with ppoll or epoll_pwait2: a timer that is
 * rounded up to a millisecond makes a lost packet wait that long. */
static void sleep_until_work(skua_worker* worker) {
  const int64_t nanoseconds = skua_worker_prepare_sleep(worker);
  struct pollfd watched = {.fd = skua_worker_descriptor(worker), .events = POLLIN};
  poll(&watched, 1, nanoseconds > 1000000000 ? 1000 : (int)((nanoseconds + 999999) / 1000000));
}

int main(int argc, char** argv) {
  const skua_worker_options options = {.size = sizeof options,
                                       .device = argc > 1 ? argv[1] : "udp:lo"};
  skua_worker* worker;
  skua_endpoint* sender;
  skua_endpoint* receiver;
  check(skua_worker_open(&options, &worker, &reason));
  check(skua_endpoint_open(worker, NULL, &sender, &reason));
  check(skua_endpoint_open(worker, NULL, &receiver, &reason));

  char greeting[] = "hello";
  char received[sizeof greeting] = "";
  const struct iovec from = {greeting, sizeof greeting};
  const struct iovec to = {received, sizeof received};
  check(skua_receive_tagged(receiver, 7, &to, 1, NULL));
  check(skua_send_tagged(sender, skua_endpoint_address(receiver), 7, &from, 1, NULL));

  for (int open = 2; open > 0;) {
    const int work = skua_worker_poll(worker, 32);
    if (work < 0) check((skua_error)-work);
    skua_completion done[8];
    const size_t count = skua_worker_completions(worker, done, 8, sizeof done[0]);
    for (size_t i = 0; i < count; ++i, --open) {
      /* The code says what became of the operation, and this says why. */
      if (done[i].error != SKUA_OK)
        skua_worker_explain(worker, done[i].peer, done[i].error, &reason);
      check(done[i].error);
    }
    if (work == 0 && count == 0) sleep_until_work(worker);
  }

  char address[SKUA_ADDRESS_TEXT_BYTES];
  skua_address_format(skua_endpoint_address(sender), address, sizeof address);
  printf("Skua %s: \"%s\" from %s\n", skua_version(), received, address);
  skua_endpoint_close(sender);
  skua_endpoint_close(receiver);
  check(skua_worker_close(worker));
  return strcmp(received, greeting) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
