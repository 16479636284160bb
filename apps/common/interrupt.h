// Ctrl-C, SIGTERM and a hang-up ask a program to end in order. A second Ctrl-C ends it at once.

#ifndef SKUA_APPS_COMMON_INTERRUPT_H_
#define SKUA_APPS_COMMON_INTERRUPT_H_

namespace skua::apps {

inline constexpr int kInterruptedExitStatus = 130;

// Call it once. The descriptor is readable after an interrupt, so a sleeper can watch for one.
int CatchInterrupts();

bool IsInterrupted();

}  // namespace skua::apps

#endif  // SKUA_APPS_COMMON_INTERRUPT_H_
