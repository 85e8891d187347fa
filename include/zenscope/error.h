/* The one error convention of libzenscope.
 *
 * A function that can fail returns ZS_OK or a negative status, and takes a struct zs_error as its
 * last argument. That argument may be NULL; it is written only on failure. */
#ifndef ZENSCOPE_ERROR_H
#define ZENSCOPE_ERROR_H

#ifdef __cplusplus
#define ZS_API extern "C" __attribute__((visibility("default")))
#else
#define ZS_API __attribute__((visibility("default")))
#endif

enum zs_status {
    ZS_OK = 0,
    ZS_ERR_ARGUMENT = -1,    /* the caller passed something invalid */
    ZS_ERR_STATE = -2,       /* the call is valid, but not now or not on this thread */
    ZS_ERR_MEMORY = -3,      /* out of memory */
    ZS_ERR_SYSTEM = -4,      /* a system call failed */
    ZS_ERR_PERMISSION = -5,  /* a privilege is missing */
    ZS_ERR_UNAVAILABLE = -6, /* this machine, kernel or build does not offer it */
    ZS_ERR_NOT_FOUND = -7,   /* no such file, function, event or region */
    ZS_ERR_FORMAT = -8,      /* the input is damaged or of another kind */
    ZS_ERR_LIMIT = -9,       /* the input is past a stated limit */
    ZS_ERR_INTERNAL = -10,   /* a bug in the library */
    ZS_ERR_NO_PROGRAM = -11, /* the program to run does not exist */
    ZS_ERR_CANNOT_RUN = -12, /* it exists but cannot be executed */
};

/* The size of this structure never changes. Both texts are terminated; they may quote the user's
 * own bytes, so escape them for wherever they are shown. */
struct zs_error {
    int status;        /* an enum zs_status */
    char message[508]; /* the cause */
    char remedy[256];  /* what to do about it, or empty */
};

#endif
