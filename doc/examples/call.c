/* One call from C: it loads a key from one shard of a replica of kv.cc.
 *
 *   call HOST:PORT/SHARD KEY
 *   call                       also plays the server, to show that side
 */

#include <skua/skua.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LOAD = 1 }; /* "KEY" -> "VERSION VALUE" */

static skua_reason reason;

static void check(skua_error error) {
  if (error == SKUA_OK) return;
  fprintf(stderr, "%s\n", reason.text[0] != '\0' ? reason.text : skua_describe(error));
  exit(EXIT_FAILURE);
}

/* It could also keep call->id, and answer later. */
static void load(void* endpoint, const skua_incoming_call* call) {
  char entry[] = "00000000000000000001 hello";
  const struct iovec answer = {entry, strlen(entry)};
  skua_answer(endpoint, call->id, &answer, 1, /*failure=*/0); /* The caller may have gone. */
}

int main(int argc, char** argv) {
  if (argc != 1 && argc != 3) {
    fprintf(stderr, "Usage: call [HOST:PORT/SHARD KEY]\n");
    return EXIT_FAILURE;
  }
  const skua_worker_options device = {.size = sizeof device,
                                      .device = argc == 3 ? "udp" : "udp:lo"};
  skua_worker* worker;
  skua_endpoint* endpoint;
  skua_address server;
  check(skua_worker_open(&device, &worker, &reason));
  check(skua_endpoint_open(worker, NULL, &endpoint, &reason));
  if (argc == 3) {
    check(skua_address_resolve(argv[1], &server, &reason));
  } else {
    check(skua_serve(endpoint, LOAD, load, endpoint, NULL));
    server = skua_endpoint_address(endpoint);
  }

  static char answer[65536];
  char* key = argc == 3 ? argv[2] : "greeting";
  const struct iovec request = {key, strlen(key)};
  const skua_call_options options = {.size = sizeof options, .timeout_ns = 5000000000};
  check(skua_call(endpoint, server, LOAD, &request, 1, answer, sizeof answer, &options));

  /* Exactly one completion comes, by the deadline at the latest. */
  skua_completion done;
  while (skua_worker_completions(worker, &done, 1, sizeof done) == 0) {
    const int work = skua_worker_poll(worker, 32);
    if (work < 0) check((skua_error)-work);
    if (work == 0) check(skua_worker_sleep(worker, INT64_MAX));
  }
  if (done.error == SKUA_OK) {
    printf("%.*s\n", (int)done.length, answer);
  } else {
    fprintf(stderr, "%s; the handler %s\n",
            skua_worker_explain(worker, done.peer, done.error, &reason),
            done.flags & SKUA_COMPLETION_MAY_HAVE_RUN ? "may have run" : "did not run");
  }
  skua_endpoint_close(endpoint);
  check(skua_worker_close(worker));
  return done.error == SKUA_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
