/* All of libzenscope. Compile and link with `pkg-config --cflags --libs zenscope`. */
#ifndef ZENSCOPE_ZENSCOPE_H
#define ZENSCOPE_ZENSCOPE_H

#include <zenscope/counter.h>
#include <zenscope/error.h>
#include <zenscope/replay.h>
#include <zenscope/survey.h>
#include <zenscope/trace.h>

#endif
