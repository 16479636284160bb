// Branch hints for the small-message path.
//
// GCC takes [[likely]] for nine times in ten, and so believes that a path of forty branches is
// hardly ever followed to its end. With these it keeps that path straight and in registers.

#ifndef SKUA_BASE_LIKELY_H_
#define SKUA_BASE_LIKELY_H_

#define SKUA_LIKELY(condition) __builtin_expect_with_probability((condition), 1, 0.995)
#define SKUA_UNLIKELY(condition) __builtin_expect_with_probability((condition), 0, 0.995)

#endif  // SKUA_BASE_LIKELY_H_
