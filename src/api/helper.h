/* Records a thread of this process from a helper process, one capture after another. */
#ifndef ZS_API_HELPER_H
#define ZS_API_HELPER_H

#include "engine/record.h"

struct zs_helper;

int zs_helper_new(enum zs_record_backend backend, struct zs_helper **result,
                  struct zs_error *error);
/* No capture may be in progress, except in a forked child. Accepts NULL. */
void zs_helper_delete(struct zs_helper *helper);

/* Whether any helper has the calling thread. */
bool zs_helper_is_active(void);

/* Records all that the calling thread runs from here on, as a trace file in `fd`. */
int zs_helper_start(struct zs_helper *helper, int fd, struct zs_error *error);
/* Waits until the file is finished. On another thread, its history ends wherever it was cut off. */
int zs_helper_finish(struct zs_helper *helper, struct zs_error *error);

#endif
